"""Free text, against TF-IDF with logistic models: `python -m benchmarks.text FOLDER`."""

import argparse
import time
from functools import partial

import numpy as np
from scipy.sparse import vstack
from scipy.stats import gmean
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from threadpoolctl import threadpool_limits

import popm
from popm.metrics import ranked_probability_score

from . import tables
from .peers.regressors import as_shares
from .timing import header, row

# The columns of text, those that the rows are split by, and those then dropped.
TABLES = {
    "clothing_reviews": (["Title", "Review Text"], [], []),
    "emobank_valence": (["text"], ["text"], []),
    "cefr_sentences": (["sentence"], [], []),
    "vader_amazon": (["text"], ["review"], ["review"]),
}


def _logistic(X, cumulative, X_test, C):
    """A share is fitted as two weighted rows, one on each side of the threshold."""
    both, sides = vstack([X, X]).tocsr(), np.repeat([1, 0], X.shape[0])

    def predict(share):
        weights = np.append(share, 1 - share)
        kept = weights > 1e-9
        if len({*sides[kept]}) < 2:
            return np.full(X_test.shape[0], share.mean())
        model = LogisticRegression(C=C, max_iter=300).fit(both[kept], sides[kept], weights[kept])
        return model.predict_proba(X_test)[:, 1]

    return as_shares(np.column_stack([predict(share) for share in cumulative.T]))


def tfidf(columns, X, split, X_test):
    words = TfidfVectorizer(
        ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"\b\w+\b|[!?]"
    )
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=3, sublinear_tf=True)
    train, test = (each[columns].fillna("").agg(" ".join, axis=1) for each in (X, X_test))
    union = make_union(words, runs)
    train, test = union.fit_transform(train), union.transform(test)
    cumulative, fifth = split.shares.cumsum(axis=1)[:, :-1], len(X) // 5

    def error(C):
        predicted = _logistic(train[fifth:], cumulative[fifth:], train[:fifth], C)
        return ranked_probability_score(split.shares[:fifth], predicted)

    return _logistic(train, cumulative, test, min((0.3, 1, 3, 10), key=error))


def ours(kind, X, split, X_test):
    return kind(random_state=0, n_threads=1).fit(X, split.Y).predict(X_test)


def compare(folder, name, seed):
    """The error and the CPU seconds of the peer, and of each of popm's models."""
    columns, by, dropped = TABLES[name]
    split = tables.divide(tables.read(folder, name), by, 0.25, 8000, 25_000, seed)
    X, X_test = split.X.drop(columns=dropped), split.X_test.drop(columns=dropped)
    models = [partial(ours, kind) for kind in (popm.AutoMembership, popm.BoostedOdds)]
    for model in (partial(tfidf, columns), *models):
        start = time.process_time()
        error = ranked_probability_score(split.shares_test, model(X, split, X_test))
        yield error, time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the tables")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    args, ratios = parser.parse_args(), []
    header("Table", "TF-IDF", "AutoMembership", "Over it", "BoostedOdds", "Over it")
    with threadpool_limits(1):
        for name in TABLES:
            (error, seconds), *others = compare(args.folder, name, args.seed)
            ratios.append([(own / error, seconds / taken) for own, taken in others])
            cells = [f"{error:.4f} ({seconds:.1f} s)"]
            for (own, taken), (ratio, speed) in zip(others, ratios[-1], strict=True):
                cells += [f"{own:.4f} ({taken:.1f} s)", f"{ratio:.3f}, {speed:.1f}x"]
            row(name, *cells)
    means = [("", f"{ratio:.3f}, {speed:.1f}x") for ratio, speed in gmean(ratios)]
    row("Geometric mean", "", *means[0], *means[1])
