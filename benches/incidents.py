"""Makes a lake with known incidents, and counts what `assay monitor` catches and how often it cries wolf.

Each dataset has 90 daily versions with growth, a weekly rhythm and noise, and three incidents. An abrupt one
lasts a day, or until it is repaired some days later; it is caught if the right metric fails on its first day with
the right pattern. A slide is caught if that happens on any of its days.
"""

import argparse
import csv
import io
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

DAYS = 90
KINDS = [
    "lost rows",
    "nulls",
    "unit",
    "duplicates",
    "new category",
    "bad formats",
    "slide",
    "late day",
    "dropped column",
]
COUNTRIES = np.array(["US", "GB", "DE", "FR", "NL", "ES", "IT", "BR", "IN", "JP", "CA", "NZ"])
STATUSES = np.array(["paid", "shipped", "open", "returned"])


@dataclass(frozen=True)
class Incident:
    kind: str
    first: int
    days: int
    # From 0 to 1, within what its kind may be.
    size: float
    # What slides, or whether a late day comes at all.
    variant: int

    def expected(self) -> tuple[set[tuple[str, str]], set[str]]:
        """The metrics, each with its column, and the patterns that would be right."""
        if self.kind == "slide":
            metric, column, pattern = [
                ("fill_rate", "email", "decremental"),
                ("data_drift", "amount", "incremental"),
                ("row_count", "", "decremental"),
            ][self.variant]
            return {(metric, column)}, {pattern}
        metrics = {
            "lost rows": {("row_count", "")},
            "nulls": {("fill_rate", "country")},
            "unit": {("data_drift", "amount")},
            "duplicates": {("uniqueness", ""), ("uniqueness", "id")},
            "new category": {("new_values", "status"), ("data_drift", "status")},
            "bad formats": {("conformity", "email")},
            "late day": {("recency", ""), ("row_count", "")},
            "dropped column": {("schema", "")},
        }
        return metrics[self.kind], {"blip" if self.days == 1 else "sudden"}


def between(low: float, high: float, share: float) -> float:
    return low + (high - low) * share


def plan(random: np.random.Generator, number: int) -> list[Incident]:
    kinds = [KINDS[(3 * number + at) % len(KINDS)] for at in range(3)]
    # A slide is never repaired, so it comes last.
    kinds.sort(key=lambda kind: kind == "slide")
    incidents = []
    for kind, (earliest, latest) in zip(kinds, [(16, 30), (38, 52), (60, 80)], strict=True):
        first = int(random.integers(earliest, 66 if kind == "slide" else latest))
        days = DAYS - first if kind == "slide" else 1 if kind == "late day" else int(random.choice([1, 1, 3, 5]))
        incidents.append(Incident(kind, first, days, float(random.random()), int(random.integers(3))))
    return incidents


def write_dataset(
    folder: Path, random: np.random.Generator, incidents: list[Incident], start: datetime, scale: float
) -> None:
    size, growth, noise = scale * 10 ** random.uniform(2.9, 4), random.uniform(0, 0.008), random.uniform(0.01, 0.05)
    weekly = np.append(random.uniform(0.9, 1.1, 5), random.uniform(0.35, 0.9) * random.uniform(0.9, 1.1, 2))
    price, spread, weekend_price = random.uniform(2, 6), random.uniform(0.4, 0.9), random.uniform(0, 0.15)
    countries, unknown, next_id = random.dirichlet(np.ones(len(COUNTRIES))), random.uniform(0.01, 0.15), 1
    for day in range(DAYS):
        date = start + timedelta(days=day)
        rows = int(
            random.poisson(size * (1 + growth) ** day * weekly[date.weekday()] * np.exp(random.normal(0, noise)))
        )
        level = price + weekend_price * (date.weekday() >= 5) + random.normal(0, 0.015)
        table = pl.DataFrame(
            {
                "id": np.arange(next_id, next_id + rows),
                "placed_at": np.datetime64(date.replace(tzinfo=None), "ms") + random.integers(0, 86_400_000, rows),
                "customer_id": (random.power(0.5, rows) * 20 * size * (1 + growth) ** day).astype(np.int64),
                "country": random.choice(COUNTRIES, rows, p=random.dirichlet(2000 * countries + 0.01)),
                "status": random.choice(STATUSES, rows, p=random.dirichlet([1200, 500, 240, 60])),
                "quantity": random.poisson(1.5, rows) + 1,
                "amount": np.round(random.lognormal(level, spread, rows), 2),
                "is_gift": random.random(rows) < 0.1,
            }
        )
        next_id += rows
        has_email = pl.Series(random.random(rows) > unknown * np.exp(random.normal(0, 0.05)))
        table = table.with_columns(email=pl.when(has_email).then(pl.format("user{}@example.com", "customer_id")))
        write_day(folder, table, random, incidents, start, day, "@")


def write_day(
    folder: Path,
    table: pl.DataFrame,
    random: np.random.Generator,
    incidents: list[Incident],
    start: datetime,
    day: int,
    mark: str,
) -> None:
    """Writes a version with what its incidents do to it. Without `mark`, a value of `email` has a bad format."""
    now = {one.kind: one for one in incidents if one.first <= day < one.first + one.days}
    slides = [0.0, 0.0, 0.0]
    if slide := now.get("slide"):
        slides[slide.variant] = (day - slide.first + 1) * between(1, 2, slide.size)

    def some(kind: str, low: float, high: float) -> pl.Series:
        return pl.Series(random.random(len(table)) < (between(low, high, now[kind].size) if kind in now else 0))

    unit = [2.2, 100, 0.001][now["unit"].variant] if "unit" in now else 1
    email = pl.when(some("bad formats", 0.04, 0.4)).then(pl.col("email").str.replace(mark, " at ")).otherwise("email")
    table = table.with_columns(
        amount=pl.col("amount") * unit * np.exp(0.015 * slides[1]),
        email=pl.when(pl.Series(random.random(len(table)) >= 0.004 * slides[0])).then(email),
        country=pl.when(~some("nulls", 0.05, 0.6)).then("country"),
        status=pl.when(some("new category", 0.02, 0.2)).then(pl.lit("on hold")).otherwise("status"),
    )
    table = table.filter(
        ~some("lost rows", 0.4, 0.9) & pl.Series(random.random(len(table)) < np.exp(-0.02 * slides[2]))
    )
    table = pl.concat([table, table.filter(some("duplicates", 0.03, 0.5))])
    table = table.drop(["quantity"] if "dropped column" in now else [])
    if "late day" in now and now["late day"].variant == 0:
        return
    date = start + timedelta(days=day)
    hours = 26 + random.uniform(0, 2) + (between(16, 22, now["late day"].size) if "late day" in now else 0)
    path = folder / f"day={date:%Y-%m-%d}" / "part-0.parquet"
    path.parent.mkdir(parents=True)
    table.write_parquet(path)
    os.utime(path, (written := (date + timedelta(hours=hours)).timestamp(), written))


def write_flights(
    folder: Path, flights: pl.DataFrame, random: np.random.Generator, incidents: list[Incident], start: datetime
) -> None:
    """Ninety real days that begin on the same weekday, under the names of the columns that incidents strike."""
    first = datetime(2013, 1, 7, tzinfo=UTC) + timedelta(days=7 * int(random.integers(38)) + start.weekday())
    names = {"origin": "country", "carrier": "status", "distance": "amount", "time_hour": "email", "minute": "quantity"}
    for day in range(DAYS):
        real = first + timedelta(days=day)
        table = flights.filter(month=real.month, day=real.day).drop("year", "month", "day").rename(names)
        write_day(folder, table.with_columns(pl.col("amount").cast(pl.Float64)), random, incidents, start, day, "T")


def findings(assay: str, lake: Path) -> dict[tuple[str, str], list[dict[str, str]]]:
    """The rows that fail, by dataset and version."""
    ran = subprocess.run(
        [assay, "monitor", lake, "--no-store", "--format", "csv"], check=False, capture_output=True, text=True
    )
    if ran.returncode not in (0, 1):
        sys.exit(ran.stderr)
    found = defaultdict(list)
    for row in csv.DictReader(io.StringIO(ran.stdout)):
        if row["status"] not in ("pass", "measured"):
            found[Path(row["dataset"]).name, row["group_key"]].append(row)
    return found


def trial(args: argparse.Namespace, lake: Path, seed: int, totals: Counter[str]) -> None:
    start = (datetime.now(UTC) - timedelta(days=DAYS, hours=4)).replace(hour=0, minute=0, second=0, microsecond=0)
    random = np.random.default_rng(seed)
    plans = {f"set_{number:02}": plan(random, number) for number in range(args.datasets)}
    flights = args.flights and pl.read_csv(args.flights, null_values="NA")
    for name, incidents in plans.items():
        own = np.random.default_rng([seed, int(name[4:])])
        if args.flights:
            write_flights(lake / name, flights, own, incidents, start)
        else:
            write_dataset(lake / name, own, incidents, start, args.scale)
    found = findings(args.assay, lake)
    for name, incidents in plans.items():
        by_day = [found[name, f"{start + timedelta(days=day):%Y-%m-%d}"] for day in range(DAYS)]
        for one in incidents:
            metrics, patterns = one.expected()
            rows = [
                row for day in by_day[one.first : one.first + (one.days if one.kind == "slide" else 1)] for row in day
            ]
            seen = [row["pattern"] for row in rows if (row["check_name"], row["column_name"]) in metrics]
            is_caught = bool(patterns & set(seen if one.kind != "slide" else seen[:1]))
            totals.update(["incidents", one.kind] + ["caught", f"caught {one.kind}"] * is_caught)
            if not is_caught:
                print(f"seed {seed}, {name}: missed {one}; saw {seen[:3]}", file=sys.stderr)
        for day, rows in enumerate(by_day):
            if not any(one.first <= day < one.first + one.days for one in incidents):
                totals.update(["clean"] + ["false alarms"] * bool(rows))
                for row in rows[:1]:
                    print(f"seed {seed}, {name}: false alarm on day {day}: {row['message']}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", required=True)
    parser.add_argument("--data", type=Path, help="where to make the lakes")
    parser.add_argument("--keep", action="store_true", help="leave them there")
    parser.add_argument(
        "--flights", type=Path, help="flights.csv of nycflights13, whose days then stand in for made-up ones"
    )
    parser.add_argument("--datasets", type=int, default=20)
    parser.add_argument("--scale", type=float, default=1.0, help="of a day's 800 to 10,000 rows")
    parser.add_argument("seeds", type=int, nargs="*", default=[101, 102, 103])
    args = parser.parse_args()
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(dir=args.data) as scratch:
        for seed in args.seeds:
            trial(args, (args.data if args.keep else Path(scratch)) / f"lake-{seed}", seed, totals)
    print(", ".join(f"{kind} {totals[f'caught {kind}']}/{totals[kind]}" for kind in KINDS))
    caught, false = totals["caught"] / totals["incidents"], totals["false alarms"] / totals["clean"]
    print(f"caught {totals['caught']} of {totals['incidents']} incidents ({caught:.1%})")
    print(f"false alarms on {totals['false alarms']} of {totals['clean']} clean versions ({false:.2%})")
    # Real days have incidents of their own, which count as false alarms here.
    sys.exit(not args.flights and (caught < 0.95 or false > 0.02))


if __name__ == "__main__":
    main()
