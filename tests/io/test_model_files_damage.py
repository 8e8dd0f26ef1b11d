"""Damaged files get a ValueError that says what is wrong, before the native core sees them."""

import pickle
import struct

import numpy as np
import pytest
from model_files import FILES, MAGIC, only, repack, rewrite, seal, split, unpack
from support import peak_bytes

import popm
from popm._backend import memory
from popm._backend.native import core

RAW = FILES["v1_linear"].read_bytes()
HEADER, DATA = split(RAW)


@pytest.fixture
def refuse(tmp_path):
    def check(raw, words=None):
        rewrite(tmp_path / "model.popm", raw)
        with pytest.raises(ValueError, match=words) as caught:
            popm.load(tmp_path / "model.popm")
        assert "model.popm" in str(caught.value)

    return check


def test_loading_never_calls_the_core(monkeypatch):
    for name, value in vars(core).copy().items():
        if callable(value):
            monkeypatch.delattr(core, name)
    assert all(popm.load(path).n_features_in_ for path in FILES.values())


def test_a_cut_at_any_byte_is_noticed(refuse):
    for size in range(len(RAW)):
        refuse(RAW[:size], "cut short")


def test_a_change_to_any_byte_is_noticed(refuse):
    for at, byte in enumerate(RAW):
        refuse(RAW[:at] + bytes([byte ^ 1 << at % 8]) + RAW[at + 1 :])


def with_header(old, new):
    assert old in HEADER
    return seal(HEADER.replace(old, new, 1), DATA)


BROKEN = {
    "not a popm model file": pickle.dumps(popm.ProportionalOdds()),
    "too long": RAW + b"\n",
    "checksum does not match": RAW.replace(b"probit", b"loglog"),
    "version 99, newer.*upgrade popm": seal(b"anything", version=99),
    "version is 0": seal(HEADER, DATA, version=0),
    "cut short.*declares 18,446": MAGIC + struct.pack("<IIQ", 1, 2, 2**64 - 1) + bytes(34),
    "nests more than": seal(b'["\\\\",' + b"[" * 20_000),
    "over 20 digits": seal(b"9" * 50_000),
    "number that is not finite": with_header(b"1e-06", b"1e999"),
    "not finite": with_header(b"1e-06", b"NaN"),
    "JSON in ASCII": with_header(b"dose", b"d\xffse"),
    "repeats a field": with_header(b'"tol"', b'"tol":1,"tol"'),
    "lie within the file": with_header(b'"shape":[4]', b'"shape":[1000000,1000000]'),
    "must be an integer from 0": with_header(b'"shape":[4]', b'"shape":[-4]'),
    "at most 4 axes": with_header(b'"shape":[4]', b'"shape":[4,1,1,1,1]'),
    "follow on from the array before": with_header(b'"offset":4', b'"offset":0'),
    "must be one of bool": with_header(b'"float64"', b'"object"'),
    "not the .* that it declares": seal(HEADER, DATA + bytes(8)),
    "other than 0 and 1": seal(HEADER, b"\x02" + DATA[1:]),
    "not 'os.system'": with_header(b'"proportional_odds"', b'"os.system"'),
    "unknown field '__class__'": with_header(b'"tol"', b'"__class__":1,"tol"'),
}


@pytest.mark.parametrize("words", BROKEN)
def test_a_broken_container_is_refused_in_little_memory(refuse, words):
    refuse(BROKEN[words], words)
    assert peak_bytes(lambda: refuse(BROKEN[words], words)) < 2**20


@pytest.mark.parametrize(
    ("header", "arrays", "words"),
    [(2**25 + 1, 0, "header is over the limit"), (2, 2**28, "GiB of memory")],
)
def test_an_oversized_file_is_refused_unread(header, arrays, words, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**27)
    with open(tmp_path / "large", "wb") as file:
        file.write(MAGIC + struct.pack("<IIQ", 1, header, arrays))
        file.truncate(24 + header + arrays + 32)

    def load():
        with pytest.raises(ValueError, match=words):
            popm.load(tmp_path / "large")

    assert peak_bytes(load) < 2**20


HEAD = "fit.predictor.scored.head.ordered"
KERNEL = "fit.predictor.scored.latent.kernel"
VAST = {"range": [0, 2**50, 1]}


def overrun_twister(_):
    state = {"key": np.ones(624, np.uint32), "pos": 10**6}
    return {"generator": {"bit_generator": "MT19937", "state": state}}


@pytest.mark.parametrize(
    ("name", "place", "change", "words"),
    [
        ("linear", f"{HEAD}.thresholds", np.flip, "thresholds must not fall"),
        ("linear", f"{HEAD}.gaps", lambda v: v * 1.001, "differences of the thresholds"),
        ("linear", f"{HEAD}.link", lambda _: "log", "link must be one of"),
        ("linear", "fit.coef", np.negative, "coef must agree"),
        ("linear", "fit.thresholds", lambda v: v + 1e-6, "thresholds must agree"),
        ("linear", "fit.n_features", lambda _: 3, "feature_names must have 3 items"),
        ("linear", "fit.classes.objects", lambda v: [v[1], *v[1:]], "each class once"),
        ("linear", "fit.classes.objects", lambda v: [VAST, *v[1:]], "not 'range'"),
        ("linear", "fit.present", lambda v: v & [True, False, True, True], r"shape \(2,\)"),
        ("linear", "fit.present", np.logical_not, "at least two"),
        ("linear", "fit.separated", lambda _: True, "be false"),
        ("linear", "parameters.n_threads", lambda _: -1, "n_threads must be"),
        ("kernel_exact", f"{KERNEL}.centres", lambda v: v[:, :1], "centres must have shape"),
        ("kernel_exact", f"{KERNEL}.centres", lambda v: v[1:], "coef must have shape"),
        ("kernel_exact", f"{KERNEL}.centres", np.float32, "dtype float64"),
        ("kernel_exact", f"{KERNEL}.shift", lambda v: v * np.nan, "shift must be finite"),
        ("kernel_exact", f"{KERNEL}.scale", np.negative, "not be negative"),
        ("kernel_exact", f"{KERNEL}.gamma", lambda _: 0, "gamma must be above 0"),
        ("kernel_exact", f"{KERNEL}.degree", lambda _: 2**31, "from 1 to 100"),
        ("kernel_exact", f"{KERNEL}.matrix", lambda _: np.eye(3), "matrix must have shape"),
        ("kernel_exact", f"{KERNEL}.knots", lambda _: np.ones((2, 2, 1)) * [2, 1], "rising"),
        ("kernel_exact", "fit.support", np.zeros_like, "distinct row numbers"),
        ("kernel_exact", "fit.dual_coef", np.flip, "dual_coef must agree"),
        ("kernel_exact", "parameters.random_state", overrun_twister, "from 0 to 624"),
        ("kernel_precomputed", "fit.support", lambda v: v + 1, "below n_features"),
        ("kernel_precomputed", "fit.support", lambda v: v[1:], "support must agree"),
        ("tuned", "fit.alpha", lambda v: v * 1.5, "include the chosen"),
        ("tuned", "fit.gamma", lambda v: v * 2, "gamma must agree"),
        ("tuned", "fit.best_score", lambda _: None, "reach best_score"),
        ("tuned", "fit.search.ranks", np.negative, "ranks must lie"),
        ("tuned", "parameters.cv.splitter", lambda _: {"predefined": {"test_fold": VAST}}, "array"),
        ("generalized_full", "fit.relevances", lambda v: v / 2, "be shares"),
        ("multinomial", "fit.intercept", np.nan_to_num, "intercept must agree"),
        ("multinomial", "fit.dual_coef", np.flip, "dual_coef must agree"),
        ("automatic", "fit.predictor.blend.weights", lambda v: v / 2, "sum to 1"),
        ("automatic", "fit.members", lambda v: [m | {"weight": 2} for m in v], "weight must"),
        ("mean", "fit.predictor.constant.shares", np.negative, "sum to 1"),
        ("classifier", "fit.order.objects", lambda v: v[::-1], "the estimator's classes"),
        ("classifier", "fit.estimator", lambda v: {"ordinal_classifier": only(v)[1]}, "belongs"),
        ("classifier", "parameters.rule", lambda _: "mean", "rule must be"),
    ],
    ids=lambda value: value.split(".")[-1] if isinstance(value, str) else "",
)
def test_an_inconsistent_file_with_a_right_checksum_is_refused(refuse, name, place, change, words):
    document = unpack(FILES[f"v1_{name}"].read_bytes())
    holder, (*steps, last) = only(document["model"])[1], place.split(".")
    for step in steps:
        holder = holder[step]
    holder[last] = change(holder[last])
    refuse(repack(document), words)


@pytest.mark.parametrize("last", [0, -1])
def test_sparse_centres_whose_starts_fall_are_refused(refuse, last):
    document = unpack(FILES["v3_automatic_settings"].read_bytes())
    blend = only(document["model"])[1]["fit"]["predictor"]["blend"]
    blend["members"]["tuple"][1]["scored"]["latent"]["sparse_kernel"]["starts"][-1] = last
    refuse(repack(document, 3), "starts must")
