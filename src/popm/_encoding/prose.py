"""The encoder of free text: ridge regression of the target on TF-IDF of hashed n-grams."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from .._backend.native import core, threads
from .._data.columns.values import Text, Values, as_text
from .._data.tables import Caching
from .._typing import Array
from .kinds import FEW_LEVELS, Output
from .ridge import FOLDS, fit_ridge

# Two measures of the text alone, then its scores on three components of the target.
SLOTS = ("length", "rarity", "effect", "spread", "skew")
# An n-gram must occur in so many texts. Only the commonest are kept, which bounds the model's size.
_LEAST_TEXTS, _MOST_NGRAMS = 2, 2**17
# A text has several times as many runs of characters as words, which would drown the words.
_WORD_WEIGHT = 1.5
# The fit sees a sample of this many characters at most, in about 500 MB.
_MOST_CHARACTERS = 12_000_000
# Characters that are scored at a time.
_BATCH = 2**20
# The z scores that admit the column: of its held-out scores, or else of its length or rarity. Each
# score then needs the third.
_BAR, _LENGTH_BAR, _FURTHER_BAR = 2.5, 4.0, 1.5
# A word has no digit. Where a script has no spaces, two or five characters count as one.
_WORD = re.compile(
    r"[\u3040-\u9fff]{1,2}|[\u0e00-\u109f\u1780-\u17ff]{1,5}|(?<!\S)[^\s\d]*[^\W\d_][^\s\d]*(?!\S)"
)
# A cell of so many words is a sentence, and equal ones are about one item.
_SENTENCE = 6
# Cells of fewer words on average may be names.
_PHRASE = 4
# Up to so many distinct cells are labels if they recur, however long they are.
_MOST_LABELS = 100


def count_words(text: str) -> int:
    """Among the first characters, which are enough to tell a sentence."""
    return len(_WORD.findall(text[:100]))


def is_prose(text: Text, used: Array) -> bool:
    """Whether cells have several words, and seldom recur or are too many and long for labels."""
    counts = text.counts(used)[:-1]
    present = np.flatnonzero(counts)
    if text.declared == "ordered" or len(present) <= FEW_LEVELS:
        return False
    cells = sorted(text.words[at] for at in present)
    words = np.mean([*map(count_words, cells[:: len(cells) // 200 + 1])])
    if len(present) > _MOST_LABELS and words >= _PHRASE:
        return True
    return bool(words >= 1.5 and len(present) > counts.sum() / (8 if words >= _SENTENCE else 2))


@dataclass(frozen=True)
class Cells:
    """A column's distinct `texts`, sorted and in lower case, and each row's place among them."""

    texts: list[str]
    places: Array

    @classmethod
    def of(cls, text: Text) -> Self:
        folded = [word.casefold().replace("\u2019", "'") for word in text.words]
        texts = sorted({*folded})
        places = dict(zip(texts, range(len(texts)), strict=True))
        return cls(texts, np.array([places[each] for each in folded])[text.codes])

    @cached_property
    def _lengths(self) -> Array:
        return np.array([*map(count_words, self.texts)])

    @property
    def are_sentences(self) -> bool:
        return bool(self._lengths.mean() >= _PHRASE)

    def joining(self, units: Array) -> Array:
        """`units`, with one for all rows of the same sentence."""
        is_sentence = (self._lengths >= _SENTENCE)[self.places]
        return np.where(is_sentence, self.places, len(self.texts) + units)


def _bags(texts: list[str]) -> tuple[Array, Array, Array]:
    """The counts of each text's n-grams, their buckets, and where each text's start."""
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    starts = np.cumsum([0, *map(len, texts)], dtype=np.uint64)
    counts, buckets, starts = core.ngram_counts(points.astype(np.uint32), starts, threads())
    return counts, buckets, starts.astype(np.int64)


@dataclass(frozen=True)
class Prose(Caching):
    """Of `texts` training texts, `frequencies` held the n-grams that fall in `buckets`.

    No text can be read back from these. `coef` has a column for each component, of zeros for one
    that shows no effect.
    """

    name: str
    texts: int
    buckets: Array
    frequencies: Array
    coef: Array
    width: ClassVar[int] = len(SLOTS)
    kind: ClassVar[str] = "text"
    nature: ClassVar[str] = "text"

    def check(self) -> None:
        size = self.buckets.size
        are_whole = self.buckets.dtype == self.frequencies.dtype == np.int32
        shapes = self.buckets.shape, self.frequencies.shape, self.coef.shape
        if not (are_whole and size and shapes == ((size,), (size,), (size, self.width - 2))):
            raise ValueError(f"the n-grams of column {self.name!r} have a wrong shape or type")
        if not (0 <= self.buckets.min() <= self.buckets.max() < core.ngram_buckets):
            raise ValueError(f"the n-grams of column {self.name!r} must lie in its buckets")
        if not (1 <= self.frequencies.min() <= self.frequencies.max() <= self.texts < 2**31):
            raise ValueError(f"the n-grams of column {self.name!r} must occur in its texts")

    @cached_property
    def _places(self) -> Array:
        """Each bucket's place, counted from 1. All that are not kept share the place 0."""
        places = np.zeros(core.ngram_buckets, dtype=np.int32)
        places[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return places

    @cached_property
    def _idf(self) -> Array:
        return np.append(0, 1 + np.log((1 + self.texts) / (1 + self.frequencies))).astype("f")

    @cached_property
    def _rarities(self) -> Array:
        """For new texts, and for training texts, whose n-grams have counted themselves."""
        others = np.append([0], self.frequencies) - np.c_[[0, 1]]
        return np.log(self.texts / others.clip(self.frequencies.min())).astype("f")

    @cached_property
    def _coef(self) -> Array:
        return np.vstack([np.zeros(self.width - 2), self.coef]).astype("f")

    def _features(self, bags: tuple[Array, Array, Array], seen: bool) -> tuple[csr_array, Array]:
        """Sublinear TF-IDF in rows of length 1, and the mean rarity of each text's n-grams."""
        counts, buckets, starts = bags
        places, sizes = self._places.take(buckets), np.diff(starts)

        def sums(values: Array) -> Array:
            return np.add.reduceat(np.append(values, np.float32(0)), starts[:-1]) * (sizes > 0)

        values = (1 + np.log(counts)) * self._idf.take(places)
        values[buckets < core.ngram_buckets // 2] *= _WORD_WEIGHT
        values /= np.repeat(np.sqrt(sums(values**2)) + np.float32(1e-9), sizes)
        rarity = sums(self._rarities[int(seen)].take(places)) / np.maximum(sizes, 1)
        shape = len(sizes), len(self._idf)
        return csr_array((values, places, starts.astype(np.int32)), shape), rarity

    def _block(self, texts: list[str]) -> Array:
        block, lengths = np.empty((self.width, len(texts))), np.array([*map(len, texts)])
        block[0] = np.log1p(lengths)
        cuts = (np.flatnonzero(np.diff(lengths.cumsum() // _BATCH)) + 1).tolist()
        for start, stop in zip([0, *cuts], [*cuts, len(texts)], strict=True):
            X, block[1, start:stop] = self._features(_bags(texts[start:stop]), seen=False)
            block[2:, start:stop] = (X @ self._coef).T
        return block

    def read(self, values: Values, title: str) -> Array:
        cells = Cells.of(as_text(values))
        return self._block(cells.texts)[:, cells.places]

    def outputs(self, slot: int, seen: Array) -> list[Output]:
        kept = np.append([True, True], self.coef.any(axis=0))
        return [Output("value", (slot + at,)) for at in range(self.width) if kept[at]]

    @classmethod
    def learn(
        cls, name: str, given: Cells, Y: Array, weights: Array, units: Array
    ) -> tuple[Self, Array] | None:
        """The encoder and its cross-fitted block; or None, if the words show no effect.

        `units` are numbered at random from 0, and a unit's rows share a fold.
        """
        texts, places = given.texts, given.places
        sampled = _sample(texts, places, weights, units)
        # Rows of one text and fold are one row of the regression, with their mean target.
        cells, cell = np.unique((places * FOLDS + units % FOLDS)[sampled], return_inverse=True)
        distinct, text = np.unique(cells // FOLDS, return_inverse=True)
        bags = _bags([texts[at] for at in distinct])
        counts = np.bincount(bags[1]).astype(np.int32)
        if not len(kept := np.flatnonzero(counts >= _LEAST_TEXTS).astype(np.int32)):
            return None
        # With the commonest first, most of a product with the matrix stays in cache.
        kept = kept[np.argsort(-counts[kept], kind="stable")[:_MOST_NGRAMS]]
        blank = cls(name, len(distinct), kept, counts[kept], np.empty(0))
        X, rarity = blank._features(bags, seen=True)
        X.eliminate_zeros()
        mass = np.bincount(cell, weights[sampled])
        means = np.column_stack([np.bincount(cell, (weights * y)[sampled]) / mass for y in Y.T])
        # Votes on one text share its noise, so they count for less than as many texts.
        mass = np.sqrt(mass) / np.sqrt(mass).mean()
        means -= mass @ means / len(mass)
        fit = fit_ridge(X if len(text) == len(distinct) else X[text], means, mass, cells % FOLDS)
        lengths = np.log1p([len(texts[at]) for at in distinct])
        slots = np.vstack([lengths[text], rarity[text], fit.held_out.T])
        # Each pair of rows enters a held-out score twice, which doubles its variance.
        z = _z_scores(fit.held_out, means, mass) / np.sqrt(2)
        if z.max() < _BAR and abs(_z_scores(slots[:2].T, means[:, :1], mass)).max() < _LENGTH_BAR:
            return None
        encoder = replace(blank, coef=fit.coef[1:] * (z > _FURTHER_BAR))
        slots[2:][z <= _FURTHER_BAR] = 0
        block = np.empty((cls.width, len(places)))
        block[:, sampled] = slots[:, cell]
        if not sampled.all():
            others, other = np.unique(places[~sampled], return_inverse=True)
            block[:, ~sampled] = encoder._block([texts[at] for at in others])[:, other]
        return encoder, block


def _z_scores(X: Array, Y: Array, weights: Array) -> Array:
    """Of each column's covariance with the centred Y's. The weights have a mean of 1."""
    products = (X - weights @ X / len(X)) * Y * weights[:, None]
    return products.sum(axis=0) / np.sqrt(np.square(products).sum(axis=0) + 1e-12)


def _sample(texts: list[str], places: Array, weights: Array, units: Array) -> Array:
    """The rows with weight of the first units: as many as `_MOST_CHARACTERS` allows."""
    shares = np.array([*map(len, texts)])[places] / np.bincount(places)[places]
    totals = np.bincount(units, shares).cumsum()
    return (weights > 0) & (units < max(np.searchsorted(totals, _MOST_CHARACTERS) + 1, 10 * FOLDS))
