"""Times match_records beside Splink on DuckDB, on a million made-up people of whom a fifth are spoilt copies.

Splink gets a model of the kind that its manual recommends, and its best threshold, chosen with the answers in hand.
assay gets only the names of the fields.
"""

import json
import random
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from bench import prepare, run

FIELDS = ["first_name", "last_name", "born", "street", "town", "postcode", "email"]
SYLLABLES = [
    start + end
    for start in ["", "b", "br", "ch", "d", "f", "g", "h", "j", "k", "l", "m", "n", "p", "r", "s", "st", "t", "v", "w"]
    for end in ["a", "e", "i", "o", "u", "an", "el", "er", "in", "on", "ar", "is"]
]
F1 = """WITH t AS ({}), pairs AS (
    SELECT (SELECT sum(n * (n - 1)) FROM (SELECT count(*) AS n FROM t GROUP BY person, found)) AS right_ones,
        (SELECT sum(n * (n - 1)) FROM (SELECT count(*) AS n FROM t GROUP BY found)) AS claimed,
        (SELECT sum(n * (n - 1)) FROM (SELECT count(*) AS n FROM t GROUP BY person)) AS true_ones)
    SELECT 2 * right_ones / (claimed + true_ones) FROM pairs"""


def make_people(path: Path, rows: int) -> None:
    """Names and towns have long tails, towns have their own postcodes, and some people share a home and a name."""
    numbers, chance, count = np.random.default_rng(1), random.Random(1), rows * 4 // 5

    def words(different: int, parts: int, skew: float) -> list[str]:
        known = ["".join(chance.choices(SYLLABLES, k=chance.randint(2, parts))) for _ in range(different)]
        shares = 1 / (np.arange(different) + 8) ** skew
        return [known[at] for at in numbers.choice(different, count, p=shares / shares.sum())]

    def slip(text: str) -> str:
        at, new = (
            chance.randrange(len(text)),
            chance.choice("0123456789" if text[-1].isdigit() else "abcdefghijklmnopqrstuvwxyz"),
        )
        return chance.choice(
            [
                text[:at] + new + text[at + 1 :],
                text[:at] + text[at + 1 :],
                text[:at] + text[at + 1 : at + 2] + text[at] + text[at + 2 :],
            ]
        )

    first, last, streets, towns = words(4000, 3, 1), words(60_000, 4, 0.9), words(20_000, 3, 0.7), words(3000, 3, 1)
    codes = {town: chance.randrange(1000, 9999) for town in sorted(set(towns))}
    days = (np.datetime64("1935-01-01") + numbers.integers(0, 26_000, count)).astype(str).tolist()
    people: list[list[str | None]] = []
    for at in range(count):
        street = f"{chance.randint(1, 150)} {streets[at]} {chance.choice(['street', 'road', 'lane', 'avenue'])}"
        home: list[str | None] = [street, towns[at], f"{codes[towns[at]]}{chance.randrange(10)}"]
        if at and chance.random() < 0.05:
            last[at], home = last[at - 1], people[-1][3:6]
        email = f"{first[at]}.{last[at]}{chance.randrange(100)}@example.{chance.choice(['com', 'org', 'net'])}"
        people.append([first[at], last[at], days[at], *home, email if chance.random() < 0.7 else None])
    persons = [*range(count), *(chance.randrange(count) for _ in range(rows - count))]
    for person in persons[count:]:
        copy, other = list(people[person]), people[chance.randrange(count)]
        if chance.random() < 0.1:
            copy[3:6] = other[3:6]
        if chance.random() < 0.03:
            copy[:2] = copy[1], copy[0]
        for at, value in enumerate(copy):
            luck = chance.random()
            copy[at] = (
                None
                if luck < 0.07 or not value
                else slip(value)
                if luck < 0.22
                else other[at]
                if luck < 0.24
                else value
            )
        people.append(copy)
    table = pl.DataFrame(people, schema=dict.fromkeys(FIELDS, pl.String), orient="row").with_columns(
        person=pl.Series(persons)
    )
    table.sample(fraction=1, shuffle=True, seed=1).with_row_index("unique_id").write_parquet(path)


def splink(path: str) -> None:
    """Prints its time up to its first clustering, and the best F1 of several thresholds."""
    import splink.comparison_library as cl
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    started, connection = time.perf_counter(), duckdb.connect()
    connection.sql(f"CREATE TABLE people AS FROM '{path}'")
    keys = [
        ("first_name", "last_name"),
        ("last_name", "born"),
        ("first_name", "born"),
        ("born", "postcode"),
        ("street",),
        ("email",),
    ]
    settings = SettingsCreator(
        link_type="dedupe_only",
        blocking_rules_to_generate_predictions=[block_on(*key) for key in keys],
        comparisons=[
            cl.NameComparison("first_name"),
            cl.NameComparison("last_name"),
            cl.DamerauLevenshteinAtThresholds("born", [1, 2]),
            cl.DamerauLevenshteinAtThresholds("street", [1, 2]),
            cl.ExactMatch("town").configure(term_frequency_adjustments=True),
            cl.DamerauLevenshteinAtThresholds("postcode", [1]),
            cl.DamerauLevenshteinAtThresholds("email", [1, 2]),
        ],
        retain_matching_columns=False,
    )
    linker = Linker(DuckDBAPI(connection).register("people"), settings)
    linker.training.estimate_probability_two_random_records_match(
        [block_on("email"), block_on("first_name", "last_name", "born")], recall=0.6
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    for key in [("first_name", "last_name"), ("born", "postcode")]:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*key))
    pairs, seconds = linker.inference.predict(threshold_match_probability=0.5), 0.0
    scores: list[float] = []
    for threshold in [0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999]:
        groups = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold)
        seconds = seconds or time.perf_counter() - started
        scores += connection.sql(
            F1.format(f"SELECT person, cluster_id AS found FROM {groups.physical_name}")
        ).fetchall()[0]
    print(json.dumps([seconds, max(scores)]))


def main() -> None:
    args, data = prepare(__doc__)
    people, found = data / "spoilt_people.parquet", data / "matched.parquet"
    if not people.exists():
        run([sys.executable, __file__, "make", str(people), str(int(1e6 * float(args.scale)))])
    sql = f"COPY (SELECT person, match_group AS found FROM match_records('{people}', fields => {FIELDS})) TO '{found}'"
    ours = min((run([args.assay, "-c", sql]) for _ in range(args.rounds)), key=lambda one: one.seconds)
    peer = run([sys.executable, __file__, "splink", str(people)])
    (seconds, theirs), score = (
        json.loads(peer.stdout.splitlines()[-1]),
        duckdb.execute(F1.format(f"FROM '{found}'")).fetchall()[0][0],
    )
    print(f"assay: {ours.seconds:.1f} s, {ours.megabytes:,.0f} MB, F1 {score:.4f}")
    print(f"Splink: {seconds:.1f} s, {peer.megabytes:,.0f} MB, F1 {theirs:.4f}")
    print(f"times as fast: {seconds / ours.seconds:.1f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", path, rows]:
            make_people(Path(path), int(rows))
        case ["splink", path]:
            splink(path)
        case _:
            main()
