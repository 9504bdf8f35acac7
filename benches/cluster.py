"""Times each job on one machine, and on one and two executors of one thread, and checks that they agree."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import HERE, Run, prepare, run, same
from lake import made_lake


@contextmanager
def node(assay: str, log: Path, arguments: list[str]) -> Iterator[str]:
    """Gives the scheduler's URL, once the node has started."""
    with log.open("w") as errors, subprocess.Popen([assay, "cluster", *arguments], stderr=errors) as process:
        try:
            while not (url := re.search(r"df://\S+(?=\n)", log.read_text())):
                time.sleep(0.05)
                if process.poll() is not None:
                    sys.exit(log.read_text())
            yield url[0]
        finally:
            process.terminate()


def agree(one: object, other: object, by_clock: set[str]) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        names = () if one.get("check_name") == "recency" else one.keys() - by_clock
        return all(agree(one[name], other[name], by_clock) for name in names)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(agree(a, b, by_clock) for a, b in zip(one, other, strict=True))
    return same(one, other)


def main() -> None:
    args, data = prepare(__doc__)
    compare = ["compare", str(data / "lineitem.parquet"), "--key", "l_orderkey,l_linenumber"]
    jobs = {
        "profile lineitem": ["profile", str(data / "lineitem.parquet")],
        "profile people": ["profile", str(data / "people.parquet")],
        "40 checks": ["run", str(HERE / "lineitem.sql"), "--var", f"data={data}"],
        "compare, in key order": [*compare, str(data / "lineitem_sorted.parquet")],
        "compare, shuffled": [*compare, str(data / "lineitem_shuffled.parquet")],
        "monitor": ["monitor", str(made_lake(data, float(args.scale)))],
    }
    print("| Job | Local, 1 thread | Local, 2 threads | 1 executor | 2 executors | Shuffled |")
    print("|---|---|---|---|---|---|")
    for name, job in jobs.items():
        if args.only and not any(word in name for word in args.only):
            continue

        def best(*options: str, job: list[str] = job) -> Run:
            command = [args.assay, *job, "--format", "json", "--no-store", *options]
            return min((run(command) for _ in range(args.rounds)), key=lambda each: each.seconds)

        runs = [best("--threads", "1"), best("--threads", "2")]
        for executors in (1, 2):
            with tempfile.TemporaryDirectory() as folder, ExitStack() as nodes:
                logs = [Path(folder, f"{at}.log") for at in range(1 + executors)]
                url = nodes.enter_context(node(args.assay, logs[0], ["scheduler", "--listen", "127.0.0.1:0"]))
                for log in logs[1:]:
                    nodes.enter_context(node(args.assay, log, ["executor", "--scheduler", url, "--threads", "1"]))
                runs.append(best("--cluster", url))
                written = sum(int(size) for log in logs for size in re.findall(r"(\d+) bytes", log.read_text()))
        # The clock also names a monitor's version.
        by_clock = {"run_id", "run_at"} | ({"group_key"} if name == "monitor" else set())
        first, *others = (json.loads(one.stdout) for one in runs)
        if not all(agree(first, other, by_clock) for other in others):
            sys.exit(f"{name}: the answers differ")
        times = " | ".join(f"{one.seconds:.2f} s" for one in runs)
        print(f"| {name} | {times} | {written / args.rounds / 1e6:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
