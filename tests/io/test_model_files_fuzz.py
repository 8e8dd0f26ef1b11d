"""Mutated files, with their checksums made right, are refused or give a model that works.

POPM_FUZZ_ROUNDS sets the number of mutants of each committed file, for each fuzzer.
"""

import os
import random
import re
import warnings
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
from model_files import FILES, expected_of, repack, rewrite, seal, split, unpack, version_of
from support import assert_valid_shares, shares_of

import popm

ROUNDS = int(os.environ.get("POPM_FUZZ_ROUNDS", "15"))
NUMBERS = [0, 1, -1, 2, 1000, 2**31, 2**53, 2**63, 0.5, -0.0, 5e-324, 1e154, 1.7e308, -1.7e308]
ODDITIES = [None, True, "", "\x00", "../x", "nan", [], {}, [[]], np.zeros(0), np.zeros((2**40, 0))]
TOKENS = [bytes([byte]) for byte in b'[]{}",:\\-.e09\xff'] + [b"null", b"1e999", b"9" * 19]


def places(value):
    """Each (holder, key) in a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


DONORS = [place for path in FILES.values() for place in places(unpack(path.read_bytes()))]


def mutate_array(array, rng):
    if not array.size or not array.ndim:
        return np.ones(2, array.dtype)
    spiked, axis = array.copy(), rng.randrange(array.ndim)
    spiked.flat[rng.randrange(array.size)] = np.array(
        rng.choice([*NUMBERS, np.nan, np.inf]), float
    ).astype(array.dtype)
    options = [
        (array * float(rng.choice(NUMBERS))).astype(array.dtype),
        array.astype(rng.choice(["float32", "float64", "int64", "uint32", "bool"])),
        np.delete(array, 0, axis),
        np.take(array, [], axis),
        np.concatenate([array, array], axis),
        np.flip(array, axis),
        array.T,
        array[None],
        array.ravel(),
    ]
    return spiked if rng.random() < 0.4 else rng.choice(options)


def mutate_document(raw, rng, within=None):
    """`within` names a kind of part, and then only its fields are changed."""
    document = part = unpack(raw)
    if within:
        part = rng.choice([holder[key] for holder, key in places(document) if key == within])
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (spots := list(places(part))):
            break
        arrays = [(holder, key) for holder, key in spots if isinstance(holder[key], np.ndarray)]
        (holder, key), (donor, name) = rng.choice(spots), rng.choice(DONORS)
        move = rng.choice(["array"] * 3 + ["value", "graft", "namesake", "drop", "add"])
        if move == "array" and arrays:
            holder, key = rng.choice(arrays)
            holder[key] = mutate_array(holder[key], rng)
        elif move == "graft":
            holder[key] = deepcopy(donor[name])
        elif move == "namesake":  # the same field of another model, which is nearly right
            holder[key] = deepcopy(rng.choice([d[n] for d, n in DONORS if n == key] or [None]))
        elif move == "drop":
            del holder[key]
        elif move == "add" and isinstance(holder, list):
            holder.append(deepcopy(holder[key]))
        elif move == "add":
            holder[str(name)] = holder.pop(key) if rng.random() < 0.5 else deepcopy(donor[name])
        else:
            holder[key] = deepcopy(rng.choice(NUMBERS + ODDITIES))
    return repack(document, version_of(raw))


def mutate_bytes(raw, rng):
    header, data = map(bytearray, split(raw))
    for _ in range(rng.choice([1, 1, 2, 8])):
        if rng.random() < 0.5:
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        else:
            at = rng.randrange(len(header))
            header[at : at + rng.randrange(3)] = rng.choice(TOKENS)
    return seal(bytes(header), bytes(data), version_of(raw))


def outcome(path, rows):
    try:
        model = popm.load(path)
    except ValueError as error:
        if "is damaged" not in str(error):  # so it was not one of the loader's own checks
            raise
        return "refused"
    if isinstance(rows, np.ndarray):
        rows = np.resize(rows, (len(rows), min(model.n_features_in_, 10**4)))
    try:
        shares = shares_of(model, rows)
    except (ValueError, TypeError) as error:
        # Finite numbers may still overflow, and a sound model may ask for other columns.
        if not re.search("score overflows|is expecting|X lacks|X column", str(error)):
            raise
    else:
        assert_valid_shares(shares)
    return "loaded"


@pytest.mark.parametrize("mutate", [mutate_document, mutate_bytes])
def test_a_mutant_is_refused_or_works(mutate, tmp_path):
    path, outcomes = tmp_path / "mutant.popm", Counter()  # a failure leaves its mutant there
    for name, original in FILES.items():
        raw, rows, rng = (
            original.read_bytes(),
            np.asarray(expected_of(name)[1]),
            random.Random(name),
        )
        for _ in range(ROUNDS):
            with warnings.catch_warnings(action="ignore"):
                rewrite(path, mutate(raw, rng))
                outcomes[outcome(path, rows)] += 1
    print(dict(outcomes))
    assert min(outcomes["refused"], outcomes["loaded"]) > outcomes.total() / 50


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("v3_text", ["prose", "unused", "output", "encoding"]),
        ("v3_boosted", ["quantity", "column_rule", "level_effects", "factor", "output"]),
        ("v3_boosted", ["encoding", "trees", "binning"]),
        ("v3_automatic_trees", ["trees", "binning", "tree_settings"]),
        ("v3_automatic_settings", ["sparse_kernel", "projection"]),
    ],
)
def test_a_damaged_part_is_refused_or_works(name, parts, tmp_path):
    path, outcomes, rng = tmp_path / "mutant.popm", Counter(), random.Random(0)
    raw, rows = FILES[name].read_bytes(), expected_of(name)[1]
    for part in parts * ROUNDS:
        with warnings.catch_warnings(action="ignore"):
            rewrite(path, mutate_document(raw, rng, part))
            outcomes[outcome(path, rows)] += 1
    assert outcomes.keys() == {"refused", "loaded"}
