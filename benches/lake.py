"""Times `assay monitor` on a lake of 2,000 files and 50 million rows, beside DuckDB's SUMMARIZE of each dataset.

Then it adds, rewrites and deletes files, and checks that a run on the old store gives what a fresh one does.
"""

import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import duckdb
from bench import Run, prepare, run

DATASETS, DAYS, ROWS = 20, 100, 25_000
SUMMARIZE = """
import sys, time, duckdb, pathlib
started = time.perf_counter()
for dataset in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    duckdb.execute(f"SUMMARIZE FROM '{dataset}/**/*.parquet'").fetchall()
print(time.perf_counter() - started)
"""
COLUMNS = "dataset, check_name, column_name, status, metric, total, min_allowed, max_allowed, pattern, message"


def write(lake: Path, dataset: int, day: int, rows: int, salt: int = 0) -> Path:
    """Half of the datasets have a folder for each day. The others only gain files, so each run is their version."""
    when = date(2026, 1, 1) + timedelta(days=day)
    path = lake / f"set_{dataset:02}" / (f"day={when}/part-0.parquet" if dataset % 2 else f"part-{day:05}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"""COPY (
        SELECT id, TIMESTAMP '{when}' + to_seconds(h % 86400) AS placed_at, (h >> 8) % 500000 AS customer_id,
            ['US', 'GB', 'DE', 'FR', 'NL', 'ES', 'IT', 'BR'][1 + (h >> 20) % 8] AS country,
            ['paid', 'paid', 'shipped', 'open'][1 + (h >> 24) % 4] AS status, 1 + (h >> 28) % 9 AS quantity,
            round(exp(2 + (h >> 32) % 1000 / 500 + (h >> 42) % 1000 / 700), 2) AS amount, h % 10 = 0 AS is_gift,
            CASE WHEN h % 23 > 0 THEN 'user' || (h >> 8) % 500000 || '@example.com' END AS email
        FROM (SELECT range AS id, (hash(range, {dataset}, {salt}) >> 1)::BIGINT AS h FROM range({day * rows}, {(day + 1) * rows}))
    ) TO '{path}'""")
    return path


def made_lake(data: Path, scale: float) -> Path:
    lake, rows = data / "lake", int(ROWS * scale)
    if not (data / "lake-complete").exists():
        for dataset in range(DATASETS):
            for day in range(DAYS):
                write(lake, dataset, day, rows)
        (data / "lake-complete").touch()
    return lake


def main() -> None:
    args, data = prepare(__doc__)
    lake, rows = made_lake(data, float(args.scale)), int(ROWS * float(args.scale))
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        work = Path(scratch)

        def monitor(store: str) -> Run:
            return run(
                [args.assay, "monitor", str(lake), "--store", str(work / store), "-o", str(work / f"{store}.parquet")]
            )

        first = min((monitor(f"store{at}") for at in range(args.rounds)), key=lambda one: one.seconds)
        peer = run([sys.executable, "-c", SUMMARIZE, str(lake)])
        print(f"first run: {first.seconds:.2f} s, {first.megabytes:,.0f} MB")
        print(f"SUMMARIZE: {float(peer.stdout.split()[-1]):.2f} s, {peer.megabytes:,.0f} MB")
        print(f"times as fast: {float(peer.stdout.split()[-1]) / first.seconds:.1f}")
        print(f"store: {sum(file.stat().st_size for file in (work / 'store0').rglob('*')) / 1e6:,.0f} MB")
        added = [write(lake, dataset, DAYS, rows) for dataset in range(DATASETS)]
        try:
            later = min((monitor(f"store{at}") for at in range(args.rounds)), key=lambda one: one.seconds)
            print(
                f"with 1% more files: {later.seconds:.2f} s, which is {later.seconds / first.seconds:.1%} of the first"
            )
            for dataset in range(4):
                write(lake, dataset, 90, rows, salt=1)
                write(lake, dataset + 4, 95, rows).unlink()
            changed = monitor("store0")
            print(f"after 4 files are rewritten and 4 deleted: {changed.seconds:.2f} s")
            monitor("fresh")
        finally:
            for path in added:
                shutil.rmtree(path.parent) if "=" in path.parent.name else path.unlink()
            for dataset in range(4):
                write(lake, dataset, 90, rows)
                write(lake, dataset + 4, 95, rows)
        # Where each run is a version, a fresh run has no past, so only its figures can agree.
        wanted = "check_name NOT IN ('recency', 'schema', 'data_drift', 'new_values') OR length(group_key) = 10"
        figures = f"SELECT dataset, check_name, column_name, metric, total, if(length(group_key) = 10, (group_key, {COLUMNS})::TEXT, '')"
        old, fresh = (
            f"{figures} FROM '{work / name}.parquet' WHERE ({wanted}) AND check_name <> 'recency'"
            for name in ["store0", "fresh"]
        )
        if differing := duckdb.execute(f"{old} EXCEPT {fresh}").fetchall():
            sys.exit(f"{len(differing)} results differ from a fresh run's, such as {differing[0]}")
        print(f"All {len(duckdb.execute(old).fetchall()):,} results equal a fresh run's.")


if __name__ == "__main__":
    main()
