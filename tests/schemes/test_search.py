from typing import ClassVar

import numpy as np
import pytest

import noniid_lib
from noniid_lib.errors import RequestError
from noniid_lib.schemes.classes import Classes
from noniid_lib.schemes.dirichlet import Dirichlet
from noniid_lib.schemes.dirichlet_mix import DirichletMix
from noniid_lib.schemes.search import tune
from tests.schemes.tables import matrix_of, skew_of


def measuring(seed, calls):
    def measure(scheme):
        calls.append(scheme)
        return skew_of(matrix_of(scheme, [6000] * 10, seed, min_rows=10)).hellinger

    return measure


@pytest.mark.parametrize("goal", [0.1, 0.35, 0.6, 0.9])
@pytest.mark.parametrize(
    ("kind", "keys"), [(Dirichlet, {"devices": 100}), (Dirichlet, {"devices": 10}), (DirichletMix, {"devices": 10})]
)
def test_the_goal_is_reached_in_few_calls(kind, keys, goal):
    calls = []
    for seed in range(5):
        tuned, [note] = tune(kind(hellinger=goal, **keys), measuring(seed, calls))
        assert tuned == kind(alpha=float(note.text.split()[1]), **keys)
        assert measuring(seed, [])(tuned) == pytest.approx(goal, abs=0.01)
    assert len(calls) <= 5 * 15


def test_a_goal_out_of_reach_is_refused_with_the_nearest_value_and_the_range():
    scheme = Classes(devices=10, classes_per_device=2, choice="rotation", hellinger=0.3)
    with pytest.raises(RequestError, match=r"of 0\.3\. The nearest found is 0\.94\d.* from 0\.94\d to (0\.9|1\.0)"):
        tune(scheme, measuring(0, []))


def test_a_goal_that_the_skew_jumps_over_is_refused_after_a_bounded_search():
    with pytest.raises(RequestError, match=r"nearest found is 0\.700.* from 0\.200 to 0\.700, with gaps"):
        tune(Dirichlet(devices=2, hellinger=0.5), lambda scheme: 0.7 if scheme.alpha < 1 else 0.2)


def test_a_setting_may_start_at_zero_and_raise_the_skew():
    class Rising(Dirichlet):
        tunable: ClassVar = ("alpha", 0, 4)

    tuned, _ = tune(Rising(devices=2, hellinger=0.3), lambda scheme: np.tanh(scheme.alpha))
    assert np.tanh(tuned.alpha) == pytest.approx(0.3, abs=0.002)


def test_the_alpha_reported_gives_the_very_same_partition():
    labels = np.arange(5000) % 10
    found = noniid_lib.partition(labels, scheme=Dirichlet(devices=20, hellinger=0.6))
    (note,) = (note for note in found.summary.notes if note.kind == "search")
    again = noniid_lib.partition(labels, scheme=Dirichlet(devices=20, alpha=float(note.text.split()[1])))
    assert found.summary.splits["train"].hellinger == pytest.approx(0.6, abs=0.01)
    assert np.array_equal(found.device, again.device)
