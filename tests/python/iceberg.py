"""Writes an Iceberg table with partitions, deleted rows and changed columns, and what pyiceberg then reads from it."""

from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType, StringType

catalog = SqlCatalog("test", uri="sqlite:///catalog.db", warehouse=f"file://{Path.cwd()}/warehouse")
catalog.create_namespace("shop")


def orders(ids):
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "country": [["NL", "DE", None][n % 3] for n in ids],
            "day": [date(2020, 1, 1) + timedelta(days=n % 5) for n in ids],
            "price": pa.array([Decimal(n) / 4 for n in ids], pa.decimal128(9, 2)),
            "note": [f"order {n}" for n in ids],
            "tags": [["a", "b"][: n % 3] for n in ids],
            "address": [{"city": f"town {n % 7}"} for n in ids],
        }
    )


catalog.create_table("shop.empty", orders([1]).schema)
table = catalog.create_table("shop.orders", orders([1]).schema)
table.append(orders(range(500)))
with table.update_spec() as spec:
    spec.add_identity("country")
table.append(orders(range(500, 1000)))
table.delete("id >= 400 AND id < 610")
with table.update_schema() as schema:
    schema.rename_column("note", "remark")
    schema.update_column("id", LongType())
    schema.delete_column("day")
with table.update_schema() as schema:
    schema.add_column("note", StringType())
pq.write_table(table.scan().to_arrow(), "expected.parquet")
