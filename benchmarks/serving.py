"""Prediction against CatBoost, on one thread each: `python -m benchmarks.serving FOLDER`."""

import argparse
import json
from functools import partial

import numpy as np

import popm
from popm.metrics import maec

from . import tables
from .peers.regressors import as_shares, catboost_models, text_columns, without_gaps_in_text
from .timing import duration, header, race, row


def by_frame(models, X):
    return as_shares(np.column_stack([model.predict(X, thread_count=1) for model in models]))


def by_pool(models, text, X):
    """The frame is converted once for all thresholds' models."""
    from catboost import Pool

    return by_frame(models, Pool(X, cat_features=text, thread_count=1))


def compare(folder, name):
    split = tables.split(folder, name)
    boosters = catboost_models(split.X, split.shares.cumsum(axis=1)[:, :-1], squared=False)
    peers = partial(by_frame, boosters), partial(by_pool, boosters, text_columns(split.X))
    kinds = popm.AutoMembership, popm.BoostedOdds
    models = [kind(random_state=0, n_threads=1).fit(split.X, split.Y) for kind in kinds]
    batch, first = split.X_test, split.X_test[:1]
    record = json.loads(first.to_json(orient="records", double_precision=15))[0]
    works = {"a record": (record, first), "a frame of one row": (first, first)}
    for work, (ours, theirs) in (works | {f"{len(batch):,} rows": (batch, batch)}).items():
        runs = [partial(model.predict, ours) for model in models]
        runs += [partial(peer, without_gaps_in_text(theirs)) for peer in peers]
        *timed, frame, pool = race(*runs, ours=2, rounds=5)
        for model, each in zip(models, timed, strict=True):
            np.testing.assert_allclose(each.answer, model.predict(batch)[: len(theirs)], atol=1e-9)
        ratios = [
            f"{frame.seconds / t.seconds:.2g}x, {pool.seconds / t.seconds:.2g}x" for t in timed
        ]
        row(name, work, *(duration(each.seconds) for each in (*timed, frame, pool)), *ratios)
    errors = [f"{maec(split.shares_test, each.answer):.4f}" for each in (*timed, frame, pool)]
    row(name, "MAEC", *errors, "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the tables")
    parser.add_argument("tables", nargs="*", default=["uiuc_grades", "wish_ratings"])
    args = parser.parse_args()
    ours = "AutoMembership", "BoostedOdds"
    header(
        "Table", "Work", *ours, "CatBoost", "With one Pool", *(f"{each}'s speed" for each in ours)
    )
    for name in args.tables:
        compare(args.folder, name)
