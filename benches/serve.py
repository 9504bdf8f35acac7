"""Loads `assay serve` with wrk, on the same cores: single records, collections of 1,000, and then both for five minutes."""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from bench import prepare

SUITE = """CREATE SUITE orders ON '{folder}/sample.json' CHECKS (
  shape     COLUMNS (id BIGINT, email TEXT, amount DOUBLE, placed_at TIMESTAMP),
  id_key    PRIMARY KEY (id),
  customer  FOREIGN KEY (customer_id) REFERENCES (FROM range(100000)) (value),
  has_owner NOT NULL (customer_id),
  has_email NOT MISSING (email),
  priced    NOT NULL (amount),
  email     CHECK (is_email(email)),
  positive  CHECK (amount > 0),
  modest    CHECK (amount < 10000) WARN,
  quantity  CHECK (quantity BETWEEN 1 AND 100),
  per_item  CHECK (amount / quantity < 5000),
  status    CHECK (status IN ('paid', 'shipped', 'returned')),
  refund    CHECK (amount < 5000) WHERE status = 'returned',
  country   CHECK (length(country) = 2),
  upper     CHECK (country = upper(country)),
  sku       CHECK (sku ~ '^[A-Z]{{3}}-[0-9]+$'),
  past      CHECK (placed_at <= now()),
  recent    CHECK (placed_at > DATE '2020-01-01'),
  usual     CHECK (avg(amount) < 1000),
  volume    CHECK (count(*) > 0)
);"""
# The bodies take turns.
SCRIPT = """local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  local wrong = summary.errors
  print(string.format("[%f, %f, %d]", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    wrong.connect + wrong.read + wrong.write + wrong.status + wrong.timeout))
end"""


def records(count: int, chance: random.Random) -> list[dict[str, object]]:
    """One in twenty has a negative amount."""
    return [
        {
            "id": at,
            "customer_id": chance.randrange(100_000),
            "email": f"user{chance.randrange(10**6)}@example.com",
            "amount": round(chance.uniform(1, 500), 2) * (-1 if chance.random() < 0.05 else 1),
            "quantity": chance.randint(1, 20),
            "status": chance.choice(["paid", "shipped", "returned"]),
            "country": chance.choice(["NL", "DE", "US", "JP"]),
            "sku": f"ABC-{chance.randrange(10**5)}",
            "placed_at": f"2025-03-{chance.randint(10, 28)}T{chance.randint(10, 23)}:30:00",
        }
        for at in range(count)
    ]


def load(url: str, folder: Path, size: int, seconds: float) -> tuple[float, float]:
    """Gives the requests a second, and the 99th percentile in milliseconds."""
    options = ["-t1", "-c16" if size == 1 else "-c4", f"-d{max(1, round(seconds))}", "-s", str(folder / "load.lua")]
    output = subprocess.check_output(["wrk", *options, url, "--", str(folder / f"{size}.jsonl")], text=True)
    rate, slowest, wrong = json.loads(output.splitlines()[-1])
    if wrong:
        sys.exit(f"{wrong} requests went wrong:\n{output}")
    return rate, slowest


def check_answer(url: str, collection: list[dict[str, object]]) -> None:
    request = urllib.request.Request(url, json.dumps(collection).encode(), {"Content-Type": "application/json"})
    found = [record["failed_checks"] for record in json.load(urllib.request.urlopen(request))["records"]]
    if found != [["positive"] if str(record["amount"]).startswith("-") else [] for record in collection]:
        sys.exit("the failed checks are not those of the records")


def megabytes(process: int) -> int:
    return round(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) * 1024 / 1e6)


def main() -> None:
    args, _ = prepare(__doc__)
    chance, scale = random.Random(1), float(args.scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sample.json").write_text(json.dumps(records(100, chance)))
        (folder / "suite.sql").write_text(SUITE.format(folder=folder))
        (folder / "load.lua").write_text(SCRIPT)
        for size, bodies in [(1, 1000), (1000, 20)]:
            (folder / f"{size}.jsonl").write_text("\n".join(json.dumps(records(size, chance)) for _ in range(bodies)))
        command = [args.assay, "serve", str(folder / "suite.sql"), "--listen", "127.0.0.1:0", "--no-store"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as service:
            try:
                while not (address := re.search("http://.*", (folder / "log").read_text())):
                    time.sleep(0.1)
                    if service.poll() is not None:
                        sys.exit((folder / "log").read_text())
                url = f"{address[0]}/suites/orders"
                check_answer(url, records(1000, chance))
                for size in (1, 1000):
                    rate, slowest = load(url, folder, size, 10)
                    print(
                        f"collections of {size:,}: {rate * size:,.0f} records a second, p99 {slowest:.1f} ms",
                        flush=True,
                    )
                memory = []
                for _ in range(round(10 * scale) if not args.only or "memory" in args.only else 0):
                    load(url, folder, 1, 15), load(url, folder, 1000, 15)
                    memory.append(megabytes(service.pid))
                print(f"MB after each half minute: {memory}")
            finally:
                service.terminate()


if __name__ == "__main__":
    main()
