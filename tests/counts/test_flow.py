import numpy as np
import pytest

from noniid_lib.counts.max_flow import max_flow
from noniid_lib.counts.table import Table

STORED = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]], bool)
CELLS = Table.from_dense(STORED, STORED)


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0)])
def test_rows_reach_devices_through_stored_cells(rng):
    flow = max_flow(CELLS, np.array([3, 4, 5]), np.array([4, 4, 4]), rng=rng)
    assert flow.unplaced == 0
    assert flow.rows.dense().tolist() == [[3, 1, 0], [0, 3, 1], [0, 0, 4]]


def test_the_cut_names_the_classes_that_do_not_fit():
    flow = max_flow(CELLS, np.array([3, 7, 2]), np.array([4, 4, 4]))
    assert flow.unplaced == 2
    assert flow.crowded.tolist() == [True, True, False]


def test_counts_up_to_32_bits_are_exact_and_more_are_refused():
    supply, room = np.array([2**31 - 3, 1, 1]), np.full(3, 2**40)
    assert np.array_equal(max_flow(CELLS, supply, room).rows.class_totals(), supply)
    with pytest.raises(OverflowError):
        max_flow(CELLS, supply + 1, room)
