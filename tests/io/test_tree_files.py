"""A file with damaged trees is refused, or predicts as the format's description says."""

import os
import random
from collections import Counter

import numpy as np
import pytest
from model_files import FILES, evaluate, only, repack, rewrite, unpack
from support import assert_close

import popm

ROUNDS = 4 * int(os.environ.get("POPM_FUZZ_ROUNDS", "25"))
RAW = FILES["v3_boosted_monotone"].read_bytes()
X = np.exp(np.random.default_rng(0).normal(size=(80, 2)))


def opened():
    """The document, its predictor, and the arrays of that."""
    document = unpack(RAW)
    predictor = only(document["model"])[1]["fit"]["predictor"]
    trees = predictor["scored"]["latent"]["trees"]
    arrays = trees | trees["binning"]["binning"]
    return document, predictor, {k: v for k, v in arrays.items() if getattr(v, "size", 0)}


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("splits", (0, 0), 1, "leaf that its tree already has"),  # its own child: a cycle
        ("splits", (0, 0), -1, "leaf that its tree already has"),
        ("splits", (0, 1), 2, "one of the features"),
        ("splits", (0, 1), -1, "one of the features"),
        ("splits", (0, 2), 255, "feature's edges"),
        ("sizes", 0, 2**31 - 1, "1 to 256 leaves"),
        ("sizes", 0, 200, "sizes must agree"),
        ("starts", 1, -5, "1 to 256 bins"),
        ("starts", 2, 2**40, "span the edges"),
        ("edges", 0, 1e9, "edges must rise"),
        ("leaves", (0, 0), np.nan, "finite"),
        ("leaves", (0, 0), 3e38, "at most"),
    ],
)
def test_a_bad_index_or_a_cycle_is_refused(name, place, value, message, tmp_path):
    document, _, arrays = opened()
    arrays[name][place] = value
    rewrite(tmp_path / "bad.popm", repack(document, 3))
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        popm.load(tmp_path / "bad.popm")


def test_random_damage_is_refused_or_harmless(tmp_path):
    rng, path, outcomes = random.Random(0), tmp_path / "mutant.popm", Counter()
    for _ in range(ROUNDS):
        document, predictor, arrays = opened()
        for _ in range(rng.choice([1, 1, 2, 5])):
            flat = arrays[rng.choice([*arrays, "splits", "splits"])].reshape(-1)
            at, other = rng.randrange(len(flat)), rng.randrange(len(flat))
            if rng.random() < 0.3:
                flat[[at, other]] = flat[[other, at]]
            else:
                flat[at] = rng.choice([-(2**31), -1, 0, 1, 2, 3, 255, 256, 2**31 - 1])
        rewrite(path, repack(document, 3))
        try:
            model = popm.load(path)
        except ValueError as error:
            outcomes["refused" if "is damaged" in str(error) else str(error)] += 1
        else:
            outcomes["loaded"] += 1
            assert_close(model.predict(X), evaluate(predictor, X), 1e-12)
    assert set(outcomes) == {"refused", "loaded"}
