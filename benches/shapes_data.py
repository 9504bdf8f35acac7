"""Inputs of many shapes, none of which assay's yardstick has: shapes_data.py FOLDER ROWS."""

import sys
from pathlib import Path

import duckdb
import polars as pl

WORDS = "['größe', 'žluťoučký', 'naïve', 'данные', '品質', 'δοκιμή', 'façade', 'plain', 'çöğüş', 'año', '데이터']"
# Each column is a hash of the row's number, so the files are the same each time.
TABLES = {
    "floats": """h1 / 9.3e18 AS uniform, sqrt(-2 * ln((h1 + 1) / 9.3e18)) * cos(h2 / 1e3) AS normal,
        exp(h2 / 1e18) AS skewed, (h3 / 9.3e15)::FLOAT AS narrow""",
    "uuids": "md5(h1::TEXT)::UUID::TEXT AS own, md5((h2 % (rows // 5))::TEXT)::UUID::TEXT AS parent",
    "ids": "h1 AS id, (hash(h2 % (rows // 5)) >> 1)::BIGINT AS parent, (hash(h3 % 1000) >> 1)::BIGINT AS tenant",
    "prose": f"array_to_string([{WORDS}[1 + (hash(h1, k) % 11)::INT] for k in range(12 + h2 % 12)], ' ') AS body",
    "nulls": ", ".join(
        f"if(hash(n, {at}) % 50 = 0, {value}, NULL) AS c{at}"
        for at, value in enumerate(["h1 % 9999", "h2 / 7", "'v' || h3 % 5000"] * 4)
    ),
    "nested": "{city: 'c' || h1 % 3000, place: {x: h2 % 36000 / 100, floor: h3 % 40}} AS address, [h1 % 9, h2 % 9][:h3 % 3] AS tags",
    "events": """md5(n::TEXT)::UUID::TEXT AS id, h1 % 10 AS kind, h2 % (rows // 3) AS person,
        if(h3 % 20 = 0, NULL, round(exp(h3 % 7000 / 1000), 2)) AS amount,
        TIMESTAMP '2025-01-01' + to_seconds(h1 % 31000000) AS seen,
        CASE h3 % 97 WHEN 0 THEN 'N/A' WHEN 1 THEN 'nobody' ELSE 'user' || h1 % rows || '@example.org' END AS email,
        chr((65 + h2 % 26)::INT) || '-' || h3 % 1200 AS code,
        md5((h1 % (rows + rows // 999))::TEXT)::UUID::TEXT AS earlier""",
}
SMALL_FILE_ROWS = 250


def main(folder: Path, rows: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    third = max(1000, rows // 3)
    hashes = ", ".join(f"(hash(range, {at}) >> 1)::BIGINT AS h{at}" for at in (1, 2, 3))
    for name, columns in TABLES.items():
        count = third if name == "prose" else rows
        numbers = f"SELECT range AS n, {count} AS rows, {hashes} FROM range({count})"
        duckdb.sql(f"COPY (SELECT {columns} FROM ({numbers})) TO '{folder}/{name}.parquet'")
    events = f"SELECT * EXCLUDE (id, earlier) FROM '{folder}/events.parquet'"
    some = f"{events} LIMIT {third}"
    duckdb.sql(f"COPY ({events}) TO '{folder}/one_group.parquet' (ROW_GROUP_SIZE {rows + 2048})")
    duckdb.sql(f"COPY ({events}) TO '{folder}/zstd.parquet' (COMPRESSION zstd)")
    duckdb.sql(f"COPY ({some}) TO '{folder}/events.csv.gz'")
    duckdb.sql(f"COPY ({some}) TO '{folder}/events.jsonl'")
    table = pl.read_parquet(folder / "zstd.parquet", n_rows=third)
    (folder / "tiny").mkdir(exist_ok=True)
    for at, part in enumerate(table.iter_slices(SMALL_FILE_ROWS)):
        part.write_parquet(folder / "tiny" / f"{at:06}.parquet")
    table.head(max(1000, rows // 30)).write_excel(folder / "events.xlsx")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
