"""Raw frames on a cluster of two workers, with a table larger than either's memory limit.

python -m benchmarks.cluster [rows] [limit of a worker in MB]
"""

import os
import sys
import tempfile
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import popm
from popm.metrics import ranked_probability_score

PARTITION, CUTS = 20_000, np.array([-2.0, 0.0, 2.0])
WORDS = np.array(["awful", "broken", "late", "plain", "fine", "solid", "quick", "lovely"])
REMARKS = np.array([f"{a} and {b}, said order {i}" for i, a in enumerate(WORDS) for b in WORDS])


def partition(seed, truth=False):
    """Text, categories, a whole-number key, dates, gaps, and a long reference that says nothing."""
    rng, worth = np.random.default_rng(seed), np.random.default_rng(10**6).normal(size=2000)
    shop, remark, day = (rng.integers(size, size=PARTITION) for size in (2000, 64, 700))
    price, region = rng.lognormal(3, 0.7, PARTITION), rng.integers(5, size=PARTITION)
    latent = 0.7 * worth[shop] + 0.2 * (remark // 8 + remark % 8 - 7) + 0.3 * region - day / 700
    latent += np.sin(2 * np.log(price))
    if truth:
        return np.diff(expit(CUTS - latent[:, None]), prepend=0, append=1)
    return pd.DataFrame(
        {
            "reference": [f"{seed:05}{row:0995}" for row in range(PARTITION)],
            "shop": shop,
            "remark": REMARKS[remark],
            "region": pd.Categorical.from_codes(region, list("ABCDE")),
            "day": pd.Timestamp("2023") + pd.to_timedelta(day, "D"),
            "price": np.where(rng.random(PARTITION) < 0.05, np.nan, price),
            "stars": np.digitize(latent + rng.logistic(size=PARTITION), CUTS) + 1,
        }
    )


def main(rows=1_000_000, limit=1000):
    test, count = partition(10**5), int(rows) // PARTITION
    stars, table = test.pop("stars"), dd.from_map(partition, range(count))
    print(f"{count * PARTITION:,} rows, {count * test.memory_usage(deep=True).sum() / 1e6:,.0f} MB")
    print(f"the true shares score {ranked_probability_score(stars, partition(10**5, True)):.4f}")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=f"{limit}MB",
            local_directory=folder,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(os.getpid)
        for model in (popm.BoostedOdds(random_state=0), popm.AutoMembership(random_state=0)):
            start = time.perf_counter()
            model.fit(table.drop(columns="stars"), table["stars"])
            score = ranked_probability_score(stars, model.predict(test))
            print(f"\n{type(model).__name__}: {score:.4f}, in {time.perf_counter() - start:.0f} s")
            print(model.summary())
        print("\nNo worker was restarted:", workers == client.run(os.getpid))


if __name__ == "__main__":
    main(*sys.argv[1:])
