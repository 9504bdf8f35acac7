"""The queries and checks of shapes.py, each for assay and for its peers: shapes_jobs.py PEER FOLDER JOB.

Each gives one number, which must agree. The seconds on standard error leave out Python's start and the imports.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
from peers import ASCII_MASK, connect

EMAIL = r"^[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$"
PLACEHOLDERS = ["", "na", "n/a", "#n/a", "<na>", "null", "(null)", "none", "nan", "\\n"]
amount, code, email, count = pl.col("amount"), pl.col("code"), pl.col("email"), pl.col("len")
Polars = Callable[[pl.LazyFrame], pl.LazyFrame]


@dataclass(frozen=True)
class Job:
    """Over the table `t`. In `assay`, a suite's number is the sum of its metrics."""

    assay: str
    duckdb: str
    polars: Polars


def metrics(group: str) -> dict[str, Job]:
    """One of each family of metrics, as the others share its code: the lengths, the lists of values, and so on."""

    def plain(ours: str, theirs: str, expr: pl.Expr) -> Job:
        query = f"SELECT sum(m) FROM (SELECT {{}} AS m FROM t GROUP BY {group})"
        return Job(
            query.format(ours), query.format(theirs), lambda t: t.group_by(group).agg(m=expr).select(pl.sum("m"))
        )

    def counted(ours: str, value: str, theirs: str, key: pl.Expr, expr: pl.Expr) -> Job:
        counts = f"SELECT {group}, {value} AS v, count(*) AS n FROM t GROUP BY ALL HAVING v IS NOT NULL"
        return Job(
            f"SELECT sum(m) FROM (SELECT {ours} AS m FROM t GROUP BY {group})",
            f"SELECT sum(m) FROM (SELECT {theirs} AS m FROM ({counts}) GROUP BY {group})",
            lambda t: t.group_by(group, v=key).len().drop_nulls("v").group_by(group).agg(m=expr).select(pl.sum("m")),
        )

    low, high, length = amount.quantile(0.25, "linear"), amount.quantile(0.75, "linear"), email.str.len_chars()
    fences = f"""SELECT count_if(amount NOT BETWEEN q[1] - 1.5 * (q[2] - q[1]) AND q[2] + 1.5 * (q[2] - q[1]))
        FROM t JOIN (SELECT {group}, quantile_cont(amount, [0.25, 0.75]) AS q FROM t GROUP BY ALL) USING ({group})"""
    outliers = plain(
        "outlier_count(amount)", "", ((amount < low - 1.5 * (high - low)) | (amount > high + 1.5 * (high - low))).sum()
    )
    mask = code.str.replace_all("[A-Za-z]", "A").str.replace_all("[0-9]", "9")
    is_missing = email.is_null() | email.str.strip_chars().str.to_lowercase().is_in(PLACEHOLDERS)
    return {
        "null_count": plain("null_count(amount)", "count(*) - count(amount)", amount.null_count()),
        "missing_count": plain(
            "missing_count(email)",
            f"count_if(email IS NULL OR lower(trim(email)) IN {tuple(PLACEHOLDERS)})",
            is_missing.sum(),
        ),
        "distinct_count": plain("distinct_count(email)", "count(DISTINCT email)", email.n_unique()),
        "distinct_count of numbers": plain(
            "distinct_count(amount)", "count(DISTINCT amount)", amount.drop_nulls().n_unique()
        ),
        "unique_count": counted("unique_count(code)", "code", "count_if(n = 1)", code, (count == 1).sum()),
        "mode": counted(
            "mode(amount)", "amount", "arg_min(v, (-n, v))", amount, pl.col("v").filter(count == count.max()).min()
        ),
        "top_values": counted("top_values(code)[1].count", "code", "max(n, 5)[1]", code, count.top_k(5).max()),
        "top_patterns": counted(
            "top_patterns(code)[1].count",
            ASCII_MASK.replace("(v,", "(code,"),
            "max(n, 5)[1]",
            mask,
            count.top_k(5).max(),
        ),
        "first_not_null": plain(
            "first_not_null(amount)", "any_value(amount ORDER BY file_row_number)", amount.drop_nulls().first()
        ),
        "max_length": plain("max_length(email)", "max(length(email))", length.max()),
        "longest": plain(
            "length(longest(email))",
            "length(arg_max(email, length(email)))",
            email.get(length.arg_max()).str.len_chars(),
        ),
        "avg_length": plain("avg_length(email)", "avg(length(email))", length.mean()),
        "number_count": plain(
            "number_count(code)", "count(try_cast(code AS DOUBLE))", code.cast(pl.Float64, strict=False).count()
        ),
        "date_count": plain(
            "date_count(code)", "count(try_cast(code AS DATE))", code.str.to_date("%Y-%m-%d", strict=False).count()
        ),
        "non_ascii_count": plain(
            "non_ascii_count(email)",
            "count_if(length(email) <> strlen(email))",
            (length != email.str.len_bytes()).sum(),
        ),
        "outlier_count": Job(outliers.assay, fences, outliers.polars),
        "interval_chart": plain(
            "interval_chart(amount, 0, 1100, 10)[2].count",
            "histogram(amount, [109.999, 220, 330, 440, 550, 660, 770, 880, 990, 1100])[109.999]",
            amount.hist(bins=[0.0, 109.999, *range(220, 1101, 110)]).first(),
        ),
        "time_unit_chart": counted(
            "time_unit_chart(seen, 'month')[1].count",
            "month(seen)",
            "list(n) FILTER (v = 1)[1]",
            pl.col("seen").dt.month(),
            count.filter(pl.col("v") == 1).sum(),
        ),
        "conformity": plain(
            "conformity(email, 'email') > 50",
            f"count_if(email ~ '{EMAIL}') > count_if(email <> 'N/A') / 2",
            email.str.contains(EMAIL).sum() > (email != "N/A").sum() / 2,
        ),
    }


def suite(checks: str) -> str:
    return f"CREATE SUITE s ON t CHECKS ({checks}); RUN s"


def by(group: str) -> Job:
    return Job(
        suite(f"small CHECK (amount < 1000) BY ({group})"),
        f"SELECT sum(m) FROM (SELECT count_if(NOT amount < 1000) AS m FROM t GROUP BY {group})",
        lambda t: t.group_by(g=pl.sql_expr(group)).agg(m=(amount >= 1000).sum()).select(pl.sum("m")),
    )


def written(t: pl.LazyFrame) -> pl.LazyFrame:
    failed = [pl.when(amount >= 1000).then(pl.lit("small")), pl.when(~email.str.contains(EMAIL)).then(pl.lit("email"))]
    rows = t.filter((amount >= 1000) | ~email.str.contains(EMAIL))
    rows.with_columns(failed_checks=pl.concat_list(failed).list.drop_nulls()).sink_parquet("failed.parquet")
    return pl.scan_parquet("failed.parquet").select(pl.len())


JOBS = {
    **{
        f"{name}, {size} groups": job
        for size, group in [("10", "kind"), ("many", "person")]
        for name, job in metrics(group).items()
    },
    "check BY 10 groups": by("kind"),
    "check BY 1,000 groups": by("person % 1000"),
    "check of a regex": Job(
        suite("hex CHECK (id ~ '^[0-9a-e][0-9a-f]{7}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')"),
        "SELECT count_if(NOT id ~ '^[0-9a-e][0-9a-f]{7}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$') FROM t",
        lambda t: t.select((~pl.col("id").str.contains("^[0-9a-e][0-9a-f]{7}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")).sum()),
    ),
    "check of a pattern": Job(
        suite("form CHECK (pattern(code) = 'A-999')"),
        "SELECT count_if(NOT regexp_full_match(code, '[A-Za-z]-[0-9]{3}')) FROM t",
        lambda t: t.select((~code.str.contains("^[A-Za-z]-[0-9]{3}$")).sum()),
    ),
    "check of is_email": Job(
        suite("email CHECK (is_email(email))"),
        f"SELECT count_if(NOT email ~ '{EMAIL}') FROM t",
        lambda t: t.select((~email.str.contains(EMAIL)).sum()),
    ),
    "check of a text key": Job(
        suite("once UNIQUE (earlier)"),
        "SELECT sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY earlier HAVING n > 1)",
        lambda t: t.group_by("earlier").len().select(count.filter(count > 1).sum()),
    ),
    "check of a text reference": Job(
        suite("known FOREIGN KEY (earlier) REFERENCES t (id)"),
        "SELECT count(*) FROM t ANTI JOIN t AS other ON t.earlier = other.id",
        lambda t: t.join(t.select("id"), left_on="earlier", right_on="id", how="anti").select(pl.len()),
    ),
    "failed_rows": Job(
        """CREATE SUITE s ON t CHECKS (small CHECK (amount < 1000), email CHECK (is_email(email)));
           COPY (FROM failed_rows(s)) TO 'failed.parquet'; SELECT count(*) FROM 'failed.parquet'""",
        f"""COPY (SELECT * EXCLUDE (file_row_number), [name for name in [if(amount >= 1000, 'small', NULL), if(email ~ '{EMAIL}', NULL, 'email')] if name IS NOT NULL]
            FROM t WHERE amount >= 1000 OR NOT email ~ '{EMAIL}') TO 'failed.parquet'; SELECT count(*) FROM 'failed.parquet'""",
        written,
    ),
}


def main(peer: str, folder: str, name: str) -> None:
    started, path = time.perf_counter(), f"{folder}/events.parquet"
    if peer == "polars":
        answer = JOBS[name].polars(pl.scan_parquet(path)).collect(engine="streaming").item()
    else:
        view = f"CREATE VIEW t AS FROM read_parquet('{path}', file_row_number = true)"
        answer = connect().execute(f"{view}; {JOBS[name].duckdb}").fetchall()[0][0]
    print(f"{time.perf_counter() - started:.4f}", file=sys.stderr)
    print(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
