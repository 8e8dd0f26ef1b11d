"""Every exported estimator against scikit-learn's own checks."""

import pytest
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)
from support import ESTIMATORS, allowing, assert_close, labelled, make

from popm import OrdinalClassifier, ProportionalOdds

# The checks' tiny random tables earn these warnings.
EARNED = "separation|not unique|empty classes|Skipping check"


def failures(model):
    with allowing(EARNED):
        results = check_estimator(model, on_fail=None)
    assert sum(result["status"] == "passed" for result in results) > 35
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "landmarks"])
def test_check_estimator(name):
    model = make(name)
    failed = failures(model)
    if is_classifier(model):
        assert "order is unknown" in str(failed.pop("check_classifiers_classes"))
    elif get_tags(model).input_tags.sparse:
        # These two demand one predicted number a row. The next test runs them through a classifier.
        for check in ("check_estimator_sparse_array", "check_estimator_sparse_matrix"):
            cause = pytest.ExceptionInfo.from_exception(failed.pop(check).__cause__)
            assert "pred.shape" in str(cause.traceback[-1].statement)
    assert not failed


def test_sparse_checks_pass_around_the_linear_model():
    model = OrdinalClassifier(ProportionalOdds(alpha=1.0))
    assert get_tags(model).input_tags.sparse
    assert not [check for check in failures(model) if "sparse" in check]


# These match columns by name, where scikit-learn wants another order refused.
BY_NAME = "AutoMembership", "BoostedOdds"


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name not in BY_NAME])
def test_feature_names(name):
    estimator = make(name)
    with allowing(EARNED):
        check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_weights_are_routed_to_it_in_a_pipeline(estimator):
    X, y = labelled()
    weights, scaled = 1.0 + 3 * y, StandardScaler().fit_transform(X)
    expected = clone(estimator).fit(scaled, y, weights).score(scaled, y, weights)
    with config_context(enable_metadata_routing=True):
        estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), estimator)
        pipeline.fit(X, y, sample_weight=weights)
        assert_close(pipeline.score(X, y, sample_weight=weights), expected)
