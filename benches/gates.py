"""Times what a gate adds: PUBLISH beside COPY, an export beside psql, and a store of 10,000 runs."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import HERE, Run, prepare, run

from live import COLUMNS, POSTGRES, psql

STORED_RUNS = 10_000
SUITE = "CREATE SUITE s ON (FROM range(100)) CHECKS ({});".format(
    ", ".join(f"c{limit} CHECK (value < {limit})" for limit in range(91, 111))
)


def best(rounds: int, *commands: list[str], before: Callable[[], object] = lambda: None) -> list[Run]:
    """The commands take turns, so that they meet the same noise."""
    runs: list[list[Run]] = [[] for _ in commands]
    for _ in range(rounds):
        for own, command in zip(runs, commands, strict=True):
            before()
            own.append(run(command))
    return [min(own, key=lambda one: one.seconds) for own in runs]


def report(name: str, ours: Run, other: str, theirs: Run) -> None:
    cells = f"{ours.seconds:.3f} s, {ours.megabytes:,.0f} MB | {other} {theirs.seconds:.3f} s"
    print(f"| {name} | {cells} | {ours.seconds / theirs.seconds:.2f} |", flush=True)


def expect(assay: list[str], sql: str, wanted: int) -> None:
    found = json.loads(run([*assay, "--format", "json", "-c", sql]).stdout)[0]["n"]
    if found != wanted:
        sys.exit(f"{sql} gives {found}, not {wanted}")


def publish(assay: list[str], data: Path, work: Path, rounds: int) -> None:
    # Some of the checks fail on purpose, and then nothing would be published.
    suite = (HERE / "lineitem.sql").read_text().split("RUN ")[0].replace("${data}", str(data))
    lines = [
        f"{line.rstrip(',')} WARN{',' * line.endswith(',')}" if line.startswith("  ") else line
        for line in suite.splitlines()
    ]
    sql = "\n".join([*lines, f"PUBLISH lineitem_ok TO '{work}/gold.parquet' OVERWRITE"])
    copy = f"COPY '{data}/lineitem.parquet' TO '{work}/copy.parquet'"
    ours, plain = best(rounds, [*assay, "-c", sql], [*assay, "-c", copy])
    report("PUBLISH lineitem under 40 checks", ours, "COPY", plain)
    tables = f"'{work}/gold.parquet', '{work}/copy.parquet', key => ['l_orderkey', 'l_linenumber']"
    expect(assay, f"SELECT count(*) AS n FROM compare({tables})", 0)


def export(assay: list[str], data: Path, work: Path, rounds: int) -> None:
    run([*assay, "-c", f"COPY '{data}/orders.parquet' TO '{work}/orders.csv'"])
    psql(f"DROP TABLE IF EXISTS exported; CREATE TABLE exported ({COLUMNS.replace(' PRIMARY KEY', '')})")
    attach = f"ATTACH '{POSTGRES}' AS db (READ_WRITE);"
    sql = f"{attach} CREATE PROBE p EXPORT ROWS '{data}/orders.parquet' INTO db.exported; RUN p"
    copy = ["psql", POSTGRES, "-c", f"\\copy exported FROM '{work}/orders.csv' CSV HEADER"]
    theirs, ours = best(rounds, copy, [*assay, "-c", sql], before=lambda: psql("TRUNCATE exported", "CHECKPOINT"))
    report("export orders to PostgreSQL", ours, "psql's \\copy", theirs)
    expect(assay, f"{attach} SELECT count(*) AS n FROM compare(db.exported, '{data}/orders.parquet')", 0)


def store(assay: list[str], _: Path, work: Path, rounds: int) -> None:
    stored = [assay[0], "--store", str(work / "store")]
    (work / "fill.sql").write_text(SUITE + "RUN s;" * STORED_RUNS)
    run([*stored, "run", str(work / "fill.sql")])
    history = "SELECT run_at, metric FROM assay.results WHERE check_name = 'c95' ORDER BY run_at"
    expect(stored, f"SELECT count(*) AS n FROM ({history})", STORED_RUNS)
    recorded, unrecorded = best(rounds, [*stored, "-c", f"{SUITE} RUN s"], [*assay, "-c", f"{SUITE} RUN s"])
    report("a run of 20 checks, with 10,000 stored", recorded, "--no-store", unrecorded)
    # One of these merges the small files.
    slowest = max((run([*stored, "-c", f"{SUITE} RUN s"]) for _ in range(50)), key=lambda one: one.seconds)
    report("the slowest of 50 more", slowest, "--no-store", unrecorded)
    (query,) = best(rounds, [*stored, "--format", "csv", "-c", history])
    print(f"| one check's history | {query.seconds:.3f} s, {query.megabytes:,.0f} MB | | |")


def main() -> None:
    args, data = prepare(__doc__)
    print("| Case | assay | Beside | Times as long |\n|---|---|---|---|", flush=True)
    for case in [publish, export, store]:
        if not args.only or case.__name__ in args.only:
            work = Path(tempfile.mkdtemp())
            try:
                case([args.assay, "--no-store"], data, work, args.rounds)
            finally:
                shutil.rmtree(work)


if __name__ == "__main__":
    main()
