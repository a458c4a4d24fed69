import numpy as np
import pytest

from noniid_lib.counts.table import Table
from noniid_lib.solver import solve as solving
from noniid_lib.solver.problem import Problem
from noniid_lib.solver.solve import is_optimal, solve
from tests.solver.problems import by_clarabel, nearly_infeasible


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 400), marks=pytest.mark.extra)], ids=str)
def test_nearly_infeasible_problems_agree_with_clarabel(seeds):
    for seed in seeds:
        problem = nearly_infeasible(seed)
        assert np.abs(problem.shares(solve(problem, "auto")) - by_clarabel(problem)).max() < 1e-4, seed


@pytest.mark.parametrize("seed", [*range(20), 789])
def test_cvxopt_alone_agrees_with_clarabel(seed):
    problem = nearly_infeasible(seed)
    assert np.abs(problem.shares(solve(problem, "cvxopt")) - by_clarabel(problem)).max() < 1e-4


@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
def test_many_classes_agree_with_clarabel(solver):
    problem = nearly_infeasible(2, classes=300, devices=400)
    assert np.abs(problem.shares(solve(problem, solver)) - by_clarabel(problem)).max() < 1e-4


def test_a_ring_of_10000_classes_is_solved():
    # All devices must give their own class one share, so the optimum is the mean of what they want.
    count = 10_000
    wanted, device = np.random.default_rng(0).random(count), np.tile(np.arange(count), 2)
    label = np.concatenate([np.arange(count), np.roll(np.arange(count), 1)])
    targets = Table.tally(device, label, np.concatenate([wanted, 1 - wanted]), count, count)
    problem = Problem(targets, np.ones(count), np.ones(count), np.ones(count))
    shares = problem.shares(solve(problem, "auto"))
    assert shares[targets.device == targets.label] == pytest.approx(wanted.mean(), abs=1e-6)


def test_an_unconverged_answer_is_never_passed_on(monkeypatch):
    monkeypatch.setattr(solving, "newton", lambda problem, *_: np.zeros(len(good)))
    problem = nearly_infeasible(3)
    good = np.append(problem.targets.value, problem.counts)
    with pytest.raises(ArithmeticError):
        solve(problem, "auto")


def test_the_check_refuses_junk_without_raising():
    problem = Problem(Table.from_dense(np.array([[0.7, 0.3], [0.3, 0.7]])), np.ones(2), np.ones(2), np.ones(2))
    good = solve(problem, "auto")
    assert is_optimal(problem, good)
    feasible = [0.5, 0.5, 0.5, 0.5]
    arrays = [good[:-1], good[None], good.astype(np.float32), good.astype(str), good[:0], np.array(1.0)]
    values = [np.full(6, value) for value in (np.nan, np.inf, -np.inf, 1e308, 0.0)]
    wrong = [
        [*feasible, 0, 0],
        [*feasible, 1e30, 1e30],
        [*good[:4], np.nan, 0],
        [0.8, 0.2, 0.4, 0.6, 0.1, -0.1],  # optimal for other class counts
        [0.8, 0.4, 0.2, 0.6, 0, 0],  # misses the devices' totals
    ]
    for junk in [None, "text", *arrays, *values, *map(np.array, wrong)]:
        assert is_optimal(problem, junk) is False
