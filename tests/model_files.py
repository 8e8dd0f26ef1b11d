"""The model file format as the manual gives it, with none of popm's code; and shared checks."""

import hashlib
import json
import struct
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator
from support import DISTRIBUTIONS

import popm
from popm._mle.noise.scatter import LazyScatter

FOLDER = Path(__file__).parent / "fixtures" / "models"
FILES = {path.stem: path for path in sorted(FOLDER.glob("*.popm"))}
MAGIC = b"\x89POPM\r\n\x1a"


def split(raw):
    """A file's header and array bytes."""
    end = 24 + struct.unpack_from("<I", raw, 12)[0]
    return raw[24:end], raw[end:-32]


def version_of(raw):
    return struct.unpack_from("<I", raw, 8)[0]


def seal(header, data=b"", version=1):
    """A file with the right sizes and checksum, whatever it holds."""
    body = MAGIC + struct.pack("<IIQ", version, len(header), len(data)) + header + data
    return body + hashlib.sha256(body).digest()


def unpack(raw):
    header, data = split(raw)

    def arrays(item):
        if "array" not in item:
            return item
        dtype = np.dtype(item["array"]).newbyteorder("<")
        flat = np.frombuffer(data, dtype, int(np.prod(item["shape"])), item["offset"])
        return flat.reshape(item["shape"]).copy()

    return json.loads(header, object_hook=arrays)


def repack(document, version=1):
    data = bytearray()

    def describe(array):
        array, offset = np.asarray(array), len(data)
        data.extend(array.tobytes())
        return {"array": array.dtype.name, "shape": array.shape, "offset": offset}

    return seal(json.dumps(document, default=describe).encode(), bytes(data), version)


def rewrite(path, raw):
    path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
    path.write_bytes(raw)


def only(item):
    (pair,) = item.items()
    return pair


def _kernel_scores(part, X):
    part = part | part["kernel"]["function"] | part["inputs"]["inputs"]
    if part["knots"] is not None:
        X = np.transpose([np.interp(x, *line) for x, line in zip(X.T, part["knots"], strict=True)])
    u, z, gamma = (X - part["shift"]) * part["scale"], part["centres"], part["gamma"]
    if part["matrix"] is not None:
        u = u @ part["matrix"]
    r = cdist(z, u)
    a, b = np.sqrt(6 * gamma) * r, np.sqrt(10 * gamma) * r
    values = {
        "rbf": np.exp(-gamma * r**2),
        "laplacian": np.exp(-gamma * cdist(z, u, "cityblock")),
        "matern32": (1 + a) * np.exp(-a),
        "matern52": (1 + b + b**2 / 3) * np.exp(-b),
        "polynomial": (gamma * z @ u.T + part["coef0"]) ** part["degree"],
    }
    return part["coef"] @ values[part["profile"]]


def _sparse_kernel_scores(part, X):
    shape = part["coef"].shape[1], len(part["columns"])
    centres = csr_array((part["values"], part["indices"], part["starts"]), shape).toarray()
    a = np.sqrt(6 * part["gamma"]) * cdist(centres, X[:, part["columns"]] * part["scale"])
    return part["coef"] @ ((1 + a) * np.exp(-a))


def _tree_scores(part, X):
    edges, starts, terms = part["binning"]["binning"].values()
    edges, columns = np.split(edges, starts[1:-1]), range(X.shape[1])
    bins = [np.searchsorted(edges[f], X[:, f]) for f in columns]
    sums = sum(terms[starts[f] + f + bins[f]].astype(float) for f in columns)
    bins += map(np.searchsorted, edges[len(bins) :], sums.T)
    scores, splits, first = np.float32(0), iter(part["splits"]), 0
    for size in part["sizes"]:
        leaves = np.zeros(len(X), int)
        for new, (leaf, feature, cut) in zip(range(1, size + 1), splits, strict=False):
            leaves[(leaves == leaf) & (bins[feature] > cut)] = new
        scores, first = scores + part["leaves"][first + leaves], first + size + 1
    return scores.T


def _curves(head, scores):
    count = head["coefficients"].shape[1]
    knots = head["origin"] + head["step"] * np.arange(-3, count + 1)
    curves, inside = BSpline(knots, head["coefficients"].T, 3), scores.clip(knots[3], knots[-4])
    return curves(inside[:, 0]) + curves(inside[:, 0], nu=1) * (scores - inside)


def evaluate(item, X):
    """A predictor's shares, or a latent's scores."""
    kind, part = only(item)
    if kind == "constant":
        return np.tile(part["mean"], (len(X), 1))
    if kind in ("blend", "latent_blend"):
        pairs = zip(part["weights"], part["members"]["tuple"], strict=True)
        return sum(weight * evaluate(member, X) for weight, member in pairs)
    if kind == "linear":
        return part["coef"] @ (X - part["centre"]).T
    if kind == "kernel":
        return _kernel_scores(part, X)
    if kind == "sparse_kernel":
        return _sparse_kernel_scores(part, X)
    if kind == "trees":
        return _tree_scores(part, X)
    if part["projection"] is not None:
        columns, layer = part["projection"]["projection"].values()
        X = evaluate(layer, X if columns is None else X[:, columns]).T
    scores, (kind, head) = evaluate(part["latent"], X).T, only(part["head"])
    if kind == "softmax":
        return softmax(scores - head["offsets"], axis=1)
    cdf = DISTRIBUTIONS[head["link"]].cdf if kind == "ordered" else expit
    cuts = _curves(head, scores) if kind == "curves" else head["thresholds"] - scores
    return np.diff(np.sort(cdf(cuts)), prepend=0, append=1)


def expected_of(name):
    """What was recorded beside a committed file, and its rows as the model wants them."""
    record = json.loads(FILES[name].with_suffix(".json").read_text())
    names = record["feature_names"]
    return record, pd.DataFrame(record["X"], columns=names) if names else np.array(record["X"])


def raw_frame(rows=120):
    """Numbers with gaps, few and many levels, and dates; and labels that depend on them."""
    rng = np.random.default_rng(0)
    dose, site = rng.normal(size=rows), rng.integers(15, size=rows)
    frame = pd.DataFrame(
        {
            "dose": np.where(rng.random(rows) < 0.1, np.nan, dose),
            "array": rng.choice(["a", "b", None], rows),
            "site": [f"s{at}" for at in site],
            "day": [f"2024-01-{1 + at % 28:02}" for at in range(rows)],
        }
    )
    return frame, np.digitize(dose + site / 2 + rng.logistic(size=rows), [2, 5])


def through_file(model, folder):
    popm.save(model, folder / "model.popm")
    return popm.load(folder / "model.popm")


def assert_same(actual, expected, where="model"):
    """Equal in type and in every bit, all the way down."""
    actual, expected = (tuple(v) if isinstance(v, LazyScatter) else v for v in (actual, expected))
    assert type(actual) is type(expected), where
    if isinstance(expected, np.random.Generator):
        assert_same(actual.bit_generator.state, expected.bit_generator.state, where)
    elif isinstance(expected, np.random.RandomState):
        assert_same(actual.get_state(legacy=False), expected.get_state(legacy=False), where)
    elif isinstance(expected, np.ndarray | pd.Index):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        if isinstance(expected, pd.Index) or expected.dtype == object:
            assert_same(actual.tolist(), expected.tolist(), where)
        else:
            assert actual.tobytes() == expected.tobytes(), where
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key, value in expected.items():
            assert_same(actual[key], value, f"{where}.{key}")
    elif isinstance(expected, list | tuple):
        for at, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif is_dataclass(expected):
        for field in fields(expected):
            pair = getattr(actual, field.name), getattr(expected, field.name)
            assert_same(*pair, f"{where}.{field.name}")
    elif isinstance(expected, BaseEstimator) or _splits(expected):
        assert_same(vars(actual), vars(expected), where)
    else:
        assert repr(actual) == repr(expected), where


def _splits(value):
    return hasattr(value, "get_n_splits") and not isinstance(value, type)
