"""Usual scales in English words. They only ever raise or quiet a warning, and order nothing."""

from collections.abc import Sequence
from typing import Literal

# Lowest first. Words joined by "/" may come in either order.
_SCALES = (
    "none/no/absent/normal/healthy/never, minimal/trace, slight/light/mild/minor, "
    "medium/moderate/partial/present/some, heavy/major/marked/serious/severe/strong/sick, "
    "complete/critical/extreme/profound/total/very severe, dead/fatal",
    "awful/terrible/very bad/very poor, bad/poor, "
    "acceptable/adequate/average/fair/neutral/ok/okay/satisfactory, good, great/very good, "
    "excellent/outstanding/perfect/superb",
    "never, rarely/seldom, occasionally/sometimes, frequently/often/usually, very often, always",
    "strongly disagree, disagree/somewhat disagree, neither/neutral/undecided, "
    "agree/somewhat agree, strongly agree",
    "very dissatisfied, dissatisfied/unsatisfied, neither/neutral, satisfied, very satisfied",
    "very negative, neg/negative, mixed/neu/neutral, pos/positive, very positive",
    "very unlikely, unlikely, neutral/possible/unsure, likely/probable, very likely",
    "none, lowest/very low, base/bottom/low/lower, intermediate/med/medium/mid/middle/moderate, "
    "high/higher/upper, highest/top/very high",
    "tiny/xs, little/narrow/s/short/small, m/medium, big/l/large/long/tall/wide, bigger/huge/xl, "
    "biggest/xxl",
    "basic/beginner/junior/novice, intermediate/mid, advanced/proficient/senior, expert",
    "none, few/less, same/some, many/more/most, all",
    "decrease/down/worse, flat/same/stable/unchanged, better/improved/increase/up",
    "fail/false/no/reject, maybe/not sure/unsure, accept/pass/true/yes",
    "fail, pass, merit, distinction",
    "hate, dislike, neutral, like, love",
    "detractor, passive, promoter",
    "easy, medium/moderate/normal, difficult/hard",
    "freezing, cold, cool, mild, warm, hot",
    "dry, damp/moist, wet",
    "early, on time, late",
    "poor, middle, rich",
    "away/loss, draw, home/win",
    "elementary/primary, high school/secondary, college/tertiary/university",
    "alive/benign, borderline, dead/malignant",
    "a1, a2, b1, b2, c1, c2",
)
_STEPS = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]


def order_of_words(words: Sequence[str]) -> Literal["rising", "falling", "mixed"] | None:
    """How lower-case words run along a usual scale. None if no scale has them all."""
    orders = [[steps[word] for word in words] for steps in _STEPS if steps.keys() >= set(words)]
    if any(order == sorted(order) for order in orders):
        return "rising"
    if any(order[::-1] == sorted(order) for order in orders):
        return "falling"
    return "mixed" if orders else None
