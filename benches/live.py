"""Times assay beside its peers on TPC-H orders in real servers, and checks that they agree.

The servers share the cores with the clients. A peer runs in each of its settings, and its best counts.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import polars as pl
import pymongo
import pymysql
from bench import HERE, count_differences, prepare, run

POSTGRES, MYSQL, MONGODB = (os.environ[f"ASSAY_{name}"] for name in ["POSTGRES", "MYSQL", "MONGODB"])
COLUMNS = """o_orderkey bigint PRIMARY KEY, o_custkey bigint, o_orderstatus varchar(1), o_totalprice decimal(15,2),
    o_orderdate date, o_orderpriority varchar(15), o_clerk varchar(15), o_shippriority int, o_comment varchar(79)"""
FIGURES = """SELECT count(*) AS n, sum(o_custkey) AS keys, max(o_totalprice) AS price,
    max(o_orderdate)::DATE AS day, min(o_comment) AS comment FROM t"""


@dataclass(frozen=True)
class Case:
    name: str
    sql: str
    peer: str
    # For each of the peer's settings, the arguments of live_peers.py.
    settings: list[list[str]]


def psql(*commands: str) -> None:
    arguments = [part for command in commands for part in ["-c", command]]
    subprocess.run(["psql", POSTGRES, "-q", "-v", "ON_ERROR_STOP=1", *arguments], check=True)


def load(assay: str, orders: Path) -> None:
    psql(f"DROP TABLE IF EXISTS orders, same, changed; CREATE TABLE orders ({COLUMNS})")
    url = urlparse(MYSQL)
    with pymysql.connect(port=url.port or 0, user=url.username, password=url.password or "", database="test") as db:
        db.cursor().execute("DROP TABLE IF EXISTS orders")
        db.cursor().execute(f"CREATE TABLE orders ({COLUMNS})")
    for target in [POSTGRES, MYSQL]:
        run([assay, "-c", f"ATTACH '{target}' AS db (READ_WRITE); INSERT INTO db.orders FROM '{orders}'"])
    for name in ["same", "changed"]:
        psql(f"CREATE TABLE {name} (LIKE orders INCLUDING ALL); INSERT INTO {name} TABLE orders")
    psql(
        "UPDATE changed SET o_totalprice = o_totalprice + 1 WHERE o_orderkey % 8000 = 1", "VACUUM ANALYZE", "CHECKPOINT"
    )
    collection: Any = pymongo.MongoClient(MONGODB).get_default_database().orders
    collection.drop()
    as_bson = pl.col("o_totalprice").cast(pl.Float64), pl.col("o_orderdate").cast(pl.Datetime("ms"))
    for rows in pl.read_parquet(orders).with_columns(*as_bson).rename({"o_orderkey": "_id"}).iter_slices(50_000):
        collection.insert_many(rows.to_dicts())
    collection.database.client.admin.command("fsync")


def cases() -> Iterator[Case]:
    for name, url in [("PostgreSQL", POSTGRES), ("MariaDB", MYSQL), ("MongoDB", MONGODB)]:
        sql = f"ATTACH '{url}' AS db; CREATE TABLE t AS FROM db.orders; {FIGURES}"
        if url == MONGODB:
            settings = [["read_mongodb", url, parts] for parts in ["off", "threads", "processes"]]
        else:
            settings = [["read_sql", url, parts] for parts in ["1", str(os.cpu_count())]]
        yield Case(f"read {name} into Arrow", sql, "pymongoarrow" if url == MONGODB else "connectorx", settings)
    for name, other in [("equal", "same"), ("one row in 2,000 differs", "changed")]:
        sql = f"""ATTACH '{POSTGRES}' AS a; ATTACH '{POSTGRES}' AS b;
            SELECT count(*) AS n FROM compare(a.orders, b.{other}, key => ['o_orderkey'])"""
        url = POSTGRES.replace("postgres:", "postgresql:")
        yield Case(f"compare in PostgreSQL, {name}", sql, "reladiff", [["compare", url, other, n] for n in "124"])


def main() -> None:
    args, data = prepare(__doc__)
    if not os.environ.get("ASSAY_LOADED"):
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(load, args.assay, data / "orders.parquet").result()
    print("| Case | assay | Peer | Times as fast |\n|---|---|---|---|", flush=True)
    disagreements: list[str] = []
    for case in cases():
        if args.only and not any(word in case.name for word in args.only):
            continue
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(run([args.assay, "--format", "json", "-c", case.sql]))
            theirs += [run([sys.executable, str(HERE / "live_peers.py"), *setting]) for setting in case.settings]
        for peer in theirs:
            disagreements += count_differences(json.loads(ours[0].stdout)[0], json.loads(peer.stdout))
        seconds, megabytes = min((one.seconds, one.megabytes) for one in ours)
        peer_seconds, peer_megabytes = min((float(one.stderr.split()[-1]), one.megabytes) for one in theirs)
        cells = f"{seconds:.2f} s, {megabytes:,.0f} MB | {case.peer} {peer_seconds:.2f} s, {peer_megabytes:,.0f} MB"
        print(f"| {case.name} | {cells} | {peer_seconds / seconds:.1f} |", flush=True)
    if disagreements:
        sys.exit("The answers differ:\n" + "\n".join(disagreements))
    print("The answers agree.")


if __name__ == "__main__":
    main()
