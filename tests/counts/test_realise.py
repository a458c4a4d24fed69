import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from noniid_lib.errors import InfeasibleError
from noniid_lib.schemes.dirichlet import Dirichlet
from noniid_lib.schemes.iid import Iid
from noniid_lib.schemes.own_table import CountTable
from tests.schemes.tables import matrix_of, plan_of, realised, skew_of


def test_floors_that_take_every_row_are_met_and_one_more_is_refused():
    scheme = Dirichlet(devices=20, alpha=0.01)
    matrix, (note,) = realised(scheme, [100, 100], min_rows=10)
    assert (matrix.sum(axis=1) == 10).all()
    drawn = matrix_of(scheme, [100, 100], min_rows=0).sum(axis=1)
    assert (note.kind, note.rows) == ("repair", np.maximum(10 - drawn, 0).sum())
    with pytest.raises(InfeasibleError, match=r"need 220 rows, but there are 200\. Use at most 18 devices"):
        realised(scheme, [100, 100], min_rows=11)


@pytest.mark.parametrize(("devices", "alpha"), [(100, 0.05), (1000, 0.1)])
def test_a_floor_of_ten_holds_on_every_seed(devices, alpha):
    for seed in range(20):
        matrix = matrix_of(Dirichlet(devices=devices, alpha=alpha), [5000] * 10, seed, min_rows=10)
        assert matrix.sum(axis=1).min() >= 10
        assert (matrix.sum(axis=0) == 5000).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_floor_keeps_extreme_skew(seed):
    matrix = matrix_of(Dirichlet(devices=1000, alpha=0.01), [5000] * 10, seed, min_rows=10)
    assert matrix.sum(axis=1).min() == 10
    assert skew_of(matrix).hellinger > 0.9


def test_rows_to_be_held_out_come_on_top_of_the_floors():
    scheme = Dirichlet(devices=20, alpha=0.01, min_per_class=2)
    assert matrix_of(scheme, [500] * 3, min_rows=4, reserve=3).sum(axis=1).min() == 9


def rounding_errors(scheme, counts):
    wanted = [plan_of(scheme, counts, seed, min_rows=0).rows.dense() for seed in range(600)]
    return np.array([matrix_of(scheme, counts, seed, min_rows=0) - rows for seed, rows in enumerate(wanted)])


@pytest.mark.parametrize("scheme", [Dirichlet(devices=6, alpha=1), Iid(devices=6)])
def test_rounding_favours_no_device(scheme):
    errors = rounding_errors(scheme, [13, 29, 41])
    assert np.abs(errors).max() < 1
    assert np.abs(errors.mean(axis=0)).max() < 0.07


def test_a_cell_rounds_up_as_often_as_its_remainder_says():
    errors = rounding_errors(CountTable(proportions=[[1], [10], [50], [90], [99], [50]]), [3])
    assert (errors > 0).mean(axis=0).ravel() == pytest.approx([0.01, 0.1, 0.5, 0.9, 0.99, 0.5], abs=0.05)


def test_free_sizes_are_planned_and_repaired_without_scipy():
    code = (
        "import sys; from tests.schemes.tables import realised;"
        "from noniid_lib.schemes.dirichlet import Dirichlet;"
        "assert realised(Dirichlet(devices=1000, alpha=0.01, cap=True), [5000] * 10, min_rows=10)[1];"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
