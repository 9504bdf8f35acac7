"""Runs assay, DuckDB and Polars in turn on each case, checks that they agree, and prints ratios.

assay's time is its whole process. A peer's is the job alone, without Python's start and imports.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PEERS = ["duckdb", "polars"]

Answer = dict[str, Any]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Case:
    name: str
    assay: list[str]
    # A script and its arguments, in which {peer} stands for the name of each.
    peer: list[str]
    # Names the figures on which assay's output and a peer's answer differ.
    differences: Callable[[str, Any], Iterator[str]]


def run(command: list[str]) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        # 1 says that checks failed or tables differ, as they are meant to here.
        if process.returncode not in (0, 1) or "Traceback" in (stderr := errors.read()):
            errors.seek(0)
            sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{errors.read()}")
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        return Run(seconds, kilobytes * 1024 / 1e6, out.read(), stderr)


def same(ours: object, theirs: object, tolerance: float = 1e-9) -> bool:
    """Whether two figures agree, though one may be a number's or a time's spelling."""
    if str(ours).replace("T", " ") == str(theirs).replace("T", " "):
        return True
    try:
        return math.isclose(float(str(ours)), float(str(theirs)), rel_tol=tolerance)
    except ValueError:
        return False


def profile_differences(output: str, peer: Answer) -> Iterator[str]:
    ours = {row["column_name"]: row for row in json.loads(output)}
    if list(ours) != list(peer):
        yield f"the columns: {list(ours)} against {list(peer)}"
        return
    for column, figures in peer.items():
        row = ours[column]
        patterns = row["top_patterns"]
        row = row | {"top_pattern": patterns[0]["value"] if patterns else None}
        for metric, theirs in figures.items():
            # Polars reads digits with leading zeros as numbers, which assay and DuckDB keep as text.
            if row["data_type"] == "TEXT" and "top_pattern" not in figures and metric != "null_count":
                continue
            # It also leaves timestamps as text, and so has figures of text for them.
            if row["data_type"] == "TIMESTAMP" and row[metric] is None:
                continue
            # assay spells a 32-bit float with the digits that it has.
            if not same(row[metric], theirs, 1e-6 if row["data_type"] in ("FLOAT", "REAL") else 1e-9):
                yield f"{column}.{metric}: {row[metric]!r} against {theirs!r}"


def count_differences(ours: Answer, peer: Answer) -> Iterator[str]:
    for name in ours.keys() | peer.keys():
        if not same(ours.get(name), peer.get(name)):
            yield f"{name}: {ours.get(name)} against {peer.get(name)}"


def check_differences(output: str, peer: Answer) -> Iterator[str]:
    return count_differences({row["check_name"]: row["metric"] for row in json.loads(output)}, peer)


def comparison_differences(output: str, peer: Answer) -> Iterator[str]:
    figures = re.findall(r"^(changed|only left|only right) +([\d,]+)", output.split("\n\n")[0], re.MULTILINE)
    return count_differences({name.replace(" ", "_"): count.replace(",", "") for name, count in figures}, peer)


def cases(data: Path) -> Iterator[Case]:
    def peer(job: str) -> list[str]:
        return ["peers.py", job, "{peer}", str(data)]

    for table in ["lineitem.parquet", "people.parquet", "wide.parquet", "people.csv"]:
        command = ["profile", str(data / table), "--format", "json"]
        yield Case(f"profile {table}", command, [*peer("profile"), table], profile_differences)
    command = ["run", str(HERE / "lineitem.sql"), "--var", f"data={data}", "--format", "json"]
    yield Case("40 checks on lineitem", command, peer("checks"), check_differences)
    for name, left, right, key in [
        ("both in key order", "lineitem", "lineitem_sorted", "l_orderkey,l_linenumber"),
        ("one side shuffled", "lineitem", "lineitem_shuffled", "l_orderkey,l_linenumber"),
        ("text key in order", "text_key", "text_key_sorted", "line_key"),
        ("text key shuffled", "text_key", "text_key_shuffled", "line_key"),
        ("every row changed", "lineitem", "lineitem_changed", "l_orderkey,l_linenumber"),
    ]:
        tables = [f"{left}.parquet", f"{right}.parquet"]
        command = ["compare", *(str(data / table) for table in tables), "--key", key]
        yield Case(f"compare, {name}", command, [*peer("compare"), *tables, key], comparison_differences)


def measure(case: Case, assay: str, rounds: int) -> tuple[str, list[str]]:
    """The case's row of the table, and any disagreements. Each time is the best of the rounds."""
    # DuckDB reads workbooks only with an extension that it must download.
    peers = [peer for peer in PEERS if not (peer == "duckdb" and case.name.endswith(".xlsx"))]
    runs: dict[str, list[Run]] = {name: [] for name in ["assay", *peers]}
    for _ in range(rounds):
        runs["assay"].append(run([assay, *case.assay]))
        for peer in peers:
            script, *words = (word.replace("{peer}", peer) for word in case.peer)
            whole = run([sys.executable, str(HERE / script), *words])
            runs[peer].append(Run(float(whole.stderr.split()[-1]), whole.megabytes, whole.stdout, ""))
    disagreements = [
        f"{case.name}, {peer}: {difference}"
        for peer in peers
        for difference in case.differences(runs["assay"][0].stdout, json.loads(runs[peer][0].stdout))
    ]
    best = {name: min(one.seconds for one in each) for name, each in runs.items()}
    cells = {name: f"{best[name]:.3f} s, {max(one.megabytes for one in each):,.0f} MB" for name, each in runs.items()}
    ratio = min(best[peer] for peer in peers) / best["assay"]
    return (
        f"| {case.name} | {' | '.join(cells.get(name, '') for name in ['assay', *PEERS])} | {ratio:.1f} |",
        disagreements,
    )


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--assay", required=True, help="the release binary")
    parser.add_argument("--data", type=Path, required=True, help="where to keep the data")
    parser.add_argument("--scale", default="1.0")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("only", nargs="*", metavar="CASE", help="run the cases whose names contain one of these")
    return parser.parse_args()


def prepare(description: str | None) -> tuple[argparse.Namespace, Path]:
    """The command line's arguments, and the folder of the data, which is made if need be."""
    args = arguments(description)
    data = args.data.resolve() / f"scale-{args.scale}"
    if not (data / "complete").exists():
        subprocess.run([sys.executable, HERE / "make_data.py", data, "--scale", args.scale], check=True)
        (data / "complete").touch()
    return args, data


def main() -> None:
    args, data = prepare(__doc__)
    print("| Case | assay | DuckDB | Polars | Times as fast as the faster |\n|---|---|---|---|---|", flush=True)
    disagreements = []
    for case in cases(data):
        if not args.only or any(word in case.name for word in args.only):
            row, found = measure(case, args.assay, args.rounds)
            print(row, flush=True)
            disagreements += found
    start = min(run([args.assay, "-c", "SELECT 1"]).seconds for _ in range(20))
    print(f"\nassay -c 'SELECT 1': {start * 1000:.0f} ms")
    if disagreements:
        sys.exit("The answers differ:\n" + "\n".join(disagreements))
    print("The answers agree.")


if __name__ == "__main__":
    main()
