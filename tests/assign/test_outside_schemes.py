import numpy as np
import pytest

from noniid_lib import LabelScheme, Placement, Plan, RequestError, RowScheme, SizedScheme, Table, partition
from tests.samples import sample


def halves(demand):
    return np.array([demand.counts / 2] * 2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (halves, "must return Plan"),
        (lambda demand: Plan(halves(demand)), "must return Plan"),
        (lambda demand: Plan(Table.from_dense(halves(demand).T)), "a table of 5 × 2"),
        (lambda demand: Plan(Table.from_dense(halves(demand) * [[3], [-1]])), "negative or NaN"),
        (lambda demand: Plan(Table.from_dense(halves(demand) * np.nan)), "negative or NaN"),
        (lambda demand: Plan(Table.from_dense(halves(demand) / demand.counts)), "places 1 rows of the class"),
    ],
)
def test_a_mistake_in_build_is_named(answer, cause):
    class Mine(LabelScheme):
        def build(self, demand, rng):
            return answer(demand)

    with pytest.raises(RequestError, match=f"Mine.build .*{cause}"):
        partition(sample(), "y", scheme=Mine())


def test_weights_must_have_a_row_for_each_device():
    class Mine(SizedScheme):
        def build(self, demand, rng):
            return self.plan_weights(Table.from_dense(np.ones((6, demand.classes))), demand, rng)

    with pytest.raises(RequestError, match="each of the 4 devices"):
        partition(sample(), "y", scheme=Mine(devices=4))


def test_dropped_rows_are_reported_and_a_set_is_recorded_in_order():
    class Mine(RowScheme):
        hellinger: float = 0.5
        words: frozenset[str] = frozenset("federated")

        def place(self, rows, rng):
            return Placement(np.arange(len(rows)) % 3 - 1, devices=2)

    assert [(note.kind, note.rows) for note in partition(sample(), scheme=Mine()).summary.notes] == [("dropped", 400)]
    assert Mine().record()["words"] == list("adefrt")


@pytest.mark.parametrize("columns", ["column", ("size",)])
def test_columns_are_listed_by_their_keys(columns):
    with pytest.raises(RequestError, match="tuple of its own keys"):

        class Mine(RowScheme):
            number_columns = columns
            column: str
