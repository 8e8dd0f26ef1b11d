"""What a fitted model says, and how sure it is: named predictions, errors, tests and intervals."""

from ._contributions import contributions
from ._intervals import ConformalBands, DirichletIntervals
from ._parallel import proportional_odds_test
from ._posterior import posterior_shares
from ._summary import summarize
from ._wrapped import predict_frame

__all__ = [
    "ConformalBands",
    "DirichletIntervals",
    "contributions",
    "posterior_shares",
    "predict_frame",
    "proportional_odds_test",
    "summarize",
]
