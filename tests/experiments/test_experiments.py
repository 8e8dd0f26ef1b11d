"""The paper's experiment, at small sizes."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import ParameterGrid
from support import run_python

from popm import KernelProportionalOdds, ProportionalOdds
from popm.datasets import make_paper_problem, simulate_ordinal
from popm.experiments import _run, run_experiment
from popm.experiments.__main__ import draw_figure, main
from popm.experiments._run import PROBLEMS

QUICK = ["--repetitions", "2", "--n-jobs", "1", "--methods", "POPM-RBF", "mean"]


def test_every_method_runs_and_the_true_model_is_best():
    result = run_experiment(repetitions=1)
    assert result.names == [*_run.METHODS, "true model"]
    assert 0.06 < result.scores[-1, 0] < 0.09 < result.scores[:-1].min()


def test_every_method_tries_as_many_settings():
    sizes = {name: len(ParameterGrid(method.grid)) for name, method in _run.METHODS.items()}
    assert sizes.pop("mean") == 1
    assert set(sizes.values()) == {20}


def test_tuning_follows_the_validation_rows():
    train = make_paper_problem(20, random_state=0)
    method = _run.Method(KernelProportionalOdds(), {"alpha": [1e-3, 1e3]}, {"gamma": 1.0})
    assert _run._tune(method, train, train).alpha == 1e-3
    chosen = _run._tune(method, train, (train[0], train[1][:, ::-1]))
    assert (chosen.alpha, chosen.gamma) == (1e3, None)


def test_scores_depend_on_the_seed_alone():
    def scores(**options):
        return run_experiment(repetitions=2, **options).scores[-2:]

    alone = scores(methods=["mean"])
    assert_array_equal(scores(methods=["POPM-linear", "mean"]), alone)
    assert (scores(methods=["mean"], random_state=1) != alone).all()
    assert alone[0, 0] != alone[0, 1]


def test_the_kernel_model_beats_the_linear_one_on_the_papers_problem():
    kernel, linear, _ = run_experiment(methods=["POPM-RBF", "POPM-linear"], repetitions=3).scores
    assert (kernel < linear).all()


@pytest.mark.parametrize(
    ("problem", "kernel_fits", "linear_fits"),
    [("logistic", True, True), ("plateau", True, False), ("steps", False, False)],
)
def test_which_links_a_kernel_can_make_up_for(problem, kernel_fits, linear_fits):
    """Given the linear score itself and no noise, only the shape of the links is left to fit."""
    u = np.linspace(0, 7, 80)[:, None]
    _, true = simulate_ordinal(u, np.ravel, PROBLEMS[problem].links, return_true_shares=True)
    models = KernelProportionalOdds(alpha=1e-3, gamma=10), ProportionalOdds()
    for model, fits in zip(models, (kernel_fits, linear_fits), strict=True):
        error = -model.fit(u, true).score(u, true)
        assert error < 0.01 if fits else error > 0.1


@pytest.mark.skipif(not find_spec("matplotlib"), reason="needs matplotlib")
def test_the_figure_shows_the_links_and_the_scores():
    result = run_experiment(problem="steps", methods=["mean"], repetitions=3)
    links, boxes = draw_figure(PROBLEMS["steps"], result).axes
    u, curve = links.lines[1].get_data()
    assert_array_equal(curve, PROBLEMS["steps"].links[1](u))
    heights = {y for line in boxes.lines for y in line.get_ydata()}
    assert set(np.median(result.scores, axis=1)) <= heights


@pytest.mark.skipif(not find_spec("matplotlib"), reason="needs matplotlib")
def test_the_command_prints_and_draws(tmp_path):
    path = tmp_path / "figure.png"
    done = run_python(f"""
        import runpy, sys
        sys.argv[1:] = {[*QUICK, "--n-jobs", "2", "--figure", str(path)]!r}
        runpy.run_module("popm.experiments", run_name="__main__")
    """)
    assert done.returncode == 0, done.stderr
    assert "repetition 2 of 2" in done.stderr
    expected = run_experiment(methods=["POPM-RBF"], repetitions=2).scores[0].mean()
    assert f"{expected:.4f}" in done.stdout
    assert path.read_bytes().startswith(b"\x89PNG")


def test_the_command_works_without_matplotlib(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    main(QUICK)
    printed = capsys.readouterr().out
    assert "POPM-RBF beat mean in 2" in printed
    assert "install matplotlib" in printed
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--train-rows", "1"], "train_rows must be"), (["--figure", "a.txt"], "--figure must be")],
)
def test_the_command_refuses_bad_options(option, message, capsys):
    with pytest.raises(SystemExit):
        main([*QUICK, *option])
    assert message in capsys.readouterr().err


def test_the_manual_names_tests_that_exist():
    tests = Path(__file__).parents[1]
    page = (tests.parent / "docs" / "paper.md").read_text("utf-8")
    named = re.findall(r"`(\w+/test_\w+\.py)::(test_\w+)`", page)
    assert len(named) > 15
    for file, name in named:
        assert f"def {name}(" in (tests / file).read_text("utf-8"), name
