import numpy as np
import pytest

from noniid_lib.assign.dealing import deal_slots


@pytest.mark.parametrize("strata", [3, 50_000])
def test_every_slot_gets_its_rows_from_its_own_stratum(strata):
    rng = np.random.default_rng(0)
    slot_stratum = rng.integers(strata, size=2 * strata + 5)
    slot_rows = rng.multinomial(300_000, np.full(len(slot_stratum), 1 / len(slot_stratum)))
    stratum = rng.permutation(np.repeat(slot_stratum, slot_rows))
    slots = deal_slots(stratum, slot_stratum, slot_rows, rng)
    assert np.array_equal(slot_stratum[slots], stratum)
    assert np.array_equal(np.bincount(slots, minlength=len(slot_rows)), slot_rows)


@pytest.mark.parametrize("rows", [8, 400])
def test_every_row_is_as_likely_as_any_other_to_get_a_slot(rows):
    rng, slot_rows = np.random.default_rng(0), np.array([3, 1]) * rows // 4
    draws = [deal_slots(np.zeros(rows, int), np.array([0, 0]), slot_rows, rng) for _ in range(1500)]
    assert np.abs(np.mean(draws, axis=0) - 0.25).max() < 0.05
