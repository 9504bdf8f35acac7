"""Times each feature on inputs of many shapes, beside DuckDB and Polars, and checks that they agree.

The usual size is 3 million rows. With --scale 10, assay is timed alone, against its own time at the usual size.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import HERE, Case, arguments, measure, profile_differences, run, same
from shapes_jobs import JOBS

ROWS = 3_000_000
PROFILED = [f"{name}.parquet" for name in ["floats", "uuids", "ids", "prose", "nulls", "nested", "one_group", "zstd"]]
PROFILED += ["tiny", "events.csv.gz", "events.jsonl", "events.xlsx"]


def made(folder: Path, scale: float) -> Path:
    data = folder.resolve() / f"shapes-{scale:g}"
    if not (data / "complete").exists():
        subprocess.run([sys.executable, HERE / "shapes_data.py", data, str(max(1000, round(ROWS * scale)))], check=True)
        (data / "complete").touch()
    return data


def number_differences(output: str, theirs: object) -> Iterator[str]:
    rows = json.loads(output)
    ours = sum(row["metric"] for row in rows) if "metric" in rows[0] else next(iter(rows[0].values()))
    if not same(ours, theirs):
        yield f"{ours} against {theirs}"


def cases(data: Path) -> Iterator[Case]:
    def profile(table: str) -> list[str]:
        return ["peers.py", "profile", "{peer}", str(data), table]

    for table in PROFILED:
        yield Case(
            f"profile {table}", ["profile", str(data / table), "--format", "json"], profile(table), profile_differences
        )
    # No peer has these, so they are held against the profile that they begin with.
    table = str(data / "zstd.parquet")
    for name, command in [
        ("suggest", ["suggest", table]),
        ("page of a profile", ["profile", table, "-o", "page.html"]),
    ]:
        yield Case(name, command, profile("zstd.parquet"), lambda *_: iter(()))
    for name, job in JOBS.items():
        command = [
            "--no-store",
            "--format",
            "json",
            "-c",
            f"CREATE VIEW t AS FROM '{data}/events.parquet'; {job.assay}",
        ]
        yield Case(name, command, ["shapes_jobs.py", "{peer}", str(data), name], number_differences)


def main() -> None:
    args, disagreements = arguments(__doc__), []
    scale, assay = float(args.scale), str(Path(args.assay).resolve())
    usual, data = made(args.data, min(scale, 1)), made(args.data, scale)
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        os.chdir(scratch)
        for small, case in zip(cases(usual), cases(data), strict=True):
            if args.only and not any(word in case.name for word in args.only):
                continue
            if scale > 1:
                before = min(run([assay, *small.assay]).seconds for _ in range(args.rounds))
                large = run([assay, *case.assay])
                row = (
                    f"| {case.name} | {large.seconds:.1f} s, {large.megabytes:,.0f} MB | {large.seconds / before:.1f} |"
                )
            else:
                row, found = measure(case, assay, args.rounds)
                disagreements += found
            print(row, flush=True)
    if disagreements:
        sys.exit("The answers differ:\n" + "\n".join(disagreements))


if __name__ == "__main__":
    main()
