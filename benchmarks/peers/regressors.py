"""Regressors fitted to cumulative shares from a raw frame, on one thread.

Each takes the training frame, its K - 1 cumulative shares, the test frame, and whether the measure
is squared (the ranked probability score) or absolute (MAEC). It predicts cumulative shares.
"""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler, TargetEncoder

ROUNDS, PATIENCE = 600, 40


def as_shares(cumulative):
    return np.diff(np.sort(cumulative.clip(0, 1), axis=1), prepend=0, append=1)


def text_columns(X):
    return list(X.select_dtypes(exclude="number"))


def _as_numbers(X, cumulative, X_test):
    """Ten-fold target encoding of the text, and median imputation with flags."""
    text = text_columns(X)
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    train = [imputer.fit_transform(X.drop(columns=text))]
    test = [imputer.transform(X_test.drop(columns=text))]
    if text:
        folds = KFold(10, shuffle=True, random_state=0)
        encoder = TargetEncoder(target_type="continuous", cv=folds)
        train.append(encoder.fit_transform(X[text].astype(object), cumulative.sum(axis=1)))
        test.append(encoder.transform(X_test[text].astype(object)))
    return np.hstack(train), np.hstack(test)


def lightgbm(X, cumulative, X_test, squared):
    import lightgbm as lgb

    levels = {name: X[name].astype("category").dtype for name in text_columns(X)}
    X, X_test = (frame.astype(levels) for frame in (X, X_test))
    settings = {
        "objective": "cross_entropy" if squared else "l1",
        "learning_rate": 0.05,
        "num_leaves": 24,
        "feature_fraction": 0.6,
        "min_data_per_group": 10,
        "num_threads": 1,
        "verbose": -1,
    }

    def predict(share):
        stop = lgb.early_stopping(PATIENCE, verbose=False)
        options = {"nfold": 3, "stratified": False, "callbacks": [stop], "return_cvbooster": True}
        models = lgb.cv(settings, lgb.Dataset(X, share), ROUNDS, **options)["cvbooster"]
        return np.mean(models.predict(X_test, num_iteration=models.best_iteration), axis=0)

    return np.column_stack([predict(share) for share in cumulative.T])


def without_gaps_in_text(X):
    return X.fillna(dict.fromkeys(text_columns(X), ""))


def catboost_models(X, cumulative, squared):
    from catboost import CatBoost, Pool

    X, text, tenth = without_gaps_in_text(X), text_columns(X), len(X) // 10
    settings = {
        "loss_function": "CrossEntropy" if squared else "MAE",
        "learning_rate": 0.06,
        "border_count": 64,
        "iterations": ROUNDS,
        "early_stopping_rounds": PATIENCE,
        "thread_count": 1,
        "verbose": False,
        "allow_writing_files": False,
    }

    def fit(share):
        train, check = (Pool(X.iloc[s], share[s], text) for s in np.s_[tenth:, :tenth])
        return CatBoost(settings).fit(train, eval_set=check)

    return [fit(share) for share in cumulative.T]


def catboost(X, cumulative, X_test, squared):
    X_test, kind = without_gaps_in_text(X_test), "Probability" if squared else "RawFormulaVal"
    models = catboost_models(X, cumulative, squared)
    predicted = [model.predict(X_test, kind, thread_count=1) for model in models]
    return np.column_stack([each[:, 1] if squared else each for each in predicted])


def forest(X, cumulative, X_test, squared):
    train, test = _as_numbers(X, cumulative, X_test)
    model = RandomForestRegressor(200, min_samples_leaf=5, max_features=1 / 3, random_state=0)
    return model.fit(train, cumulative).predict(test)


def kernel_ridge(X, cumulative, X_test, squared):
    train, test = _as_numbers(X, cumulative, X_test)
    scaler, mean = StandardScaler().fit(train), cumulative.mean(axis=0)
    gammas = np.array([1 / 16, 1 / 4, 1, 4]) / train.shape[1]
    search = GridSearchCV(
        KernelRidge(kernel="rbf"),
        {"alpha": np.logspace(-3, 2, 6), "gamma": gammas},
        cv=3,
        scoring="neg_mean_squared_error" if squared else "neg_mean_absolute_error",
    )
    search.fit(scaler.transform(train[:3000]), cumulative[:3000] - mean)
    return search.predict(scaler.transform(test)) + mean
