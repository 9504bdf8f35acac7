"""Checks drift() against SciPy, on seeded columns of several shapes."""

import json
import subprocess

import numpy as np
import polars as pl
from scipy import stats
from scipy.spatial.distance import jensenshannon

random = np.random.default_rng(5)
sides = [
    {
        "normal": random.normal(shift, 1 + shift, rows),
        "skewed": random.lognormal(shift, 2, rows).round(1),
        "tied": random.poisson(0.4 + shift, rows),
        "word": random.choice(list("abcde"), rows, p=random.dirichlet([9] * 5)),
    }
    for shift, rows in [(0, 300_000), (0.2, 70_001)]
]
for name, side in zip(["before", "after"], sides, strict=True):
    pl.DataFrame(side).write_parquet(f"{name}.parquet", row_group_size=40_000)
sql = "FROM drift('before.parquet', 'after.parquet')"
command = ["assay", "--format", "json", "--memory-limit", "16MB", "-c", sql]
rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
assert [row["column_name"] for row in rows] == list(sides[0])
for row in rows:
    before, after = (side[row["column_name"]] for side in sides)
    expected = {}
    if row["column_name"] == "word":
        counts = [np.unique(side, return_counts=True)[1] for side in (before, after)]
    else:
        deciles = np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf")
        tied = np.nextafter(deciles[1:][np.diff(deciles) == 0].astype(float), -np.inf)
        ends = np.unique([-np.inf, *deciles, *tied, np.inf])
        counts = [np.diff(np.searchsorted(np.sort(side), ends, side="right")) for side in (before, after)]
        expected = {
            "ks": stats.ks_2samp(before, after).statistic,
            "wasserstein": stats.wasserstein_distance(before, after),
        }
    p, q = (side[counts[0] + counts[1] > 0] / side.sum() for side in counts)
    expected |= {"jensen_shannon": jensenshannon(p, q, base=2), "psi": stats.entropy(p, q) + stats.entropy(q, p)}
    for figure, value in expected.items():
        assert np.isclose(row[figure], value, rtol=1e-9), (row, figure, value)
