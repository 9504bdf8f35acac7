"""The jobs of live.py as their peers do them best. Prints the answer as JSON, and the seconds to standard error."""

import json
import sys
import time
from typing import Any

import connectorx
import pyarrow.compute as pc
import pymongo
import pymongoarrow.api
import reladiff

Answer = dict[str, Any]


def figures(table: Any) -> Answer:
    """Enough to show that every row and every kind of column came."""
    return {
        "n": table.num_rows,
        "keys": pc.sum(table["o_custkey"]).as_py(),
        "price": float(pc.max(table["o_totalprice"]).as_py()),
        "day": str(pc.max(table["o_orderdate"]).as_py())[:10],
        "comment": pc.min(table["o_comment"]).as_py(),
    }


def read_sql(url: str, parts: str) -> Any:
    split: Answer = {"partition_on": "o_orderkey", "partition_num": int(parts)} if parts != "1" else {}
    return connectorx.read_sql(url, "SELECT * FROM orders", return_type="arrow", **split)


def read_mongodb(url: str, parts: str) -> Any:
    orders: Any = pymongo.MongoClient(url).get_default_database().orders
    return pymongoarrow.api.find_arrow_all(orders, {}, parallelism=parts)


def compare(url: str, other: str, threads: str) -> Answer:
    columns = ("o_custkey", "o_orderstatus", "o_totalprice", "o_orderdate", "o_orderpriority", "o_clerk")
    columns_left = ("o_shippriority", "o_comment")
    tables = [
        reladiff.connect_to_table(url, name, "o_orderkey", thread_count=int(threads)) for name in ["orders", other]
    ]
    # The algorithm for tables in two databases, which is the job being timed.
    rows = reladiff.diff_tables(
        *tables, extra_columns=columns + columns_left, algorithm="hashdiff", max_threadpool_size=int(threads)
    )
    return {"n": len({row[0] for _, row in rows})}


def main() -> None:
    job, *arguments = sys.argv[1:]
    started = time.perf_counter()
    result = globals()[job](*arguments)
    print(f"{time.perf_counter() - started:.3f}", file=sys.stderr)
    print(json.dumps(result if isinstance(result, dict) else figures(result)))


if __name__ == "__main__":
    main()
