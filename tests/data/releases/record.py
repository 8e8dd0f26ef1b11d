"""Record a release: its public signatures, and what its users may have stored.

Run it on the build that is being released, as `python tests/data/releases/record.py 0.1.0`. A
release that is already recorded is never rewritten.
"""

import inspect
import json
import pickle
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import popm
from popm import inference

MODELS = runpy.run_path(str(Path(__file__).parents[1] / "models" / "make.py"))


def parameters(function):
    """Each parameter's name, kind and, if it has one, default."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Every public function, class and method, by its dotted name."""
    found = {}
    for module in (popm, *(getattr(popm, name) for name in popm._SUBMODULES)):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(value, type) and issubclass(value, Warning):
                found[path] = None
                continue
            found[path] = parameters(value) if callable(value) else None
            for member, method in inspect.getmembers(value) if isinstance(value, type) else ():
                if not member.startswith("_") and "popm" in getattr(method, "__module__", ""):
                    found[f"{path}.{member}"] = parameters(method) if callable(method) else None
    return found


def estimators():
    """For each name: an estimator, X and Y."""
    X, Y = MODELS["problem"](40)
    labels, linear = Y.argmax(axis=1), popm.ProportionalOdds(alpha=0.1)
    pipeline = make_pipeline(StandardScaler(), linear)
    search = GridSearchCV(linear, {"alpha": [0.1, 1.0]}, scoring=popm.metrics.maec_scorer, cv=2)
    return MODELS["cases"]() | {
        "forest": (popm.baselines.MembershipForest(n_estimators=2, random_state=0), X, Y),
        "pipeline": (pipeline, X, Y),
        "search": (search, X, Y),
        "classifier_pipeline": (popm.OrdinalClassifier(pipeline), X, labels),
        "tuned_defaults_on_labels": (popm.KernelProportionalOddsCV(), X, labels),
    }


def outputs(model, X):
    names = (*MODELS["METHODS"], "predict_cumulative")
    return {name: getattr(model, name)(X) for name in names if hasattr(model, name)}


def stored(model, X, Y):
    """The pickles are kept as bytes, so that the record itself opens without popm."""
    unfitted, model = clone(model), clone(model).fit(X, Y)
    public = {name: value for name, value in vars(model).items() if name[0] != "_"}
    return {
        "fitted": pickle.dumps(model, 4),
        "unfitted": pickle.dumps(unfitted, 4),
        "X": np.asarray(X).tolist(),
        "columns": list(getattr(X, "columns", [])),
        "Y": np.asarray(Y).tolist() if np.asarray(Y).dtype != object else None,
        "attributes": sorted(public),
        "numbers": {
            name: np.asarray(value).tolist()
            for name, value in public.items()
            if name[-1] == "_"
            and not isinstance(value, BaseEstimator)
            and np.asarray(value).dtype.kind in "fib"
        },
        "outputs": {
            name: (values if values.dtype.kind == "f" else values.astype(str)).tolist()
            for name, values in outputs(model, X).items()
        },
    }


def results():
    """What is made from a fit, and may be pickled beside it."""
    X, Y = MODELS["problem"](40)
    model = popm.ProportionalOdds().fit(X, Y)
    reports = inference.summarize(model, X, Y), inference.proportional_odds_test(model, X, Y)
    bands = inference.DirichletIntervals(model, X, Y), inference.ConformalBands(model, X, Y)
    return {
        "X": X.tolist(),
        "reports": [(pickle.dumps(each, 4), str(each)) for each in reports],
        "bands": [(pickle.dumps(each, 4), np.array(each.interval(X)).tolist()) for each in bands],
    }


def main(version):
    warnings.filterwarnings("ignore", "Y has empty classes")
    folder = Path(__file__).parent / version
    folder.mkdir()
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    record = {
        "versions": {"numpy": np.__version__, "scikit-learn": sklearn.__version__},
        "estimators": {name: stored(*case) for name, case in estimators().items()},
        "results": results(),
    }
    (folder / "stored.pickle").write_bytes(pickle.dumps(record, 4))


if __name__ == "__main__":
    main(sys.argv[1])
