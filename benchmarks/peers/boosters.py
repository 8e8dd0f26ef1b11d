"""Boosters for large tables: one model for the cross-entropy of each cumulative share.

They are called as those of `regressors` are. Each takes categories and gaps natively, and stops
after 50 rounds without gain on the first tenth of the rows.
"""

import numpy as np

from .regressors import text_columns

PATIENCE = 50


def lightgbm(X, cumulative, X_test, squared=True):
    import lightgbm as lgb

    levels = {name: X[name].astype("category").dtype for name in text_columns(X)}
    X, X_test = (frame.astype(levels).set_axis(range(X.shape[1]), axis=1) for frame in (X, X_test))
    settings = {
        "objective": "cross_entropy",
        "learning_rate": 0.05,
        "num_leaves": 48,
        "feature_fraction": 0.6,
        "min_data_per_group": 10,
        "num_threads": 1,
        "verbose": -1,
    }
    # The rows are binned once for all thresholds.
    tenth = len(X) // 10
    train = lgb.Dataset(X.iloc[tenth:], cumulative[tenth:, 0], params=settings)
    check = train.create_valid(X.iloc[:tenth], cumulative[:tenth, 0])

    def predict(share):
        train.set_label(share[tenth:])
        check.set_label(share[:tenth])
        stop = lgb.early_stopping(PATIENCE, verbose=False)
        return lgb.train(settings, train, 2000, [check], callbacks=[stop]).predict(
            X_test, num_threads=1
        )

    return np.column_stack([predict(np.ascontiguousarray(share)) for share in cumulative.T])


def catboost(X, cumulative, X_test, squared=True):
    from catboost import CatBoost, Pool

    text, tenth = text_columns(X), len(X) // 10
    X, X_test = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, X_test))
    settings = {
        "loss_function": "CrossEntropy",
        "learning_rate": 0.1,
        "iterations": 1000,
        "early_stopping_rounds": PATIENCE,
        "thread_count": 1,
        "verbose": False,
        "allow_writing_files": False,
    }

    def predict(share):
        train, check = (Pool(X.iloc[s], share[s], text) for s in np.s_[tenth:, :tenth])
        model = CatBoost(settings).fit(train, eval_set=check)
        return model.predict(X_test, "Probability", thread_count=1)[:, 1]

    return np.column_stack([predict(share) for share in cumulative.T])
