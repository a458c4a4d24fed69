import numpy as np
import pytest

import noniid_lib
from noniid_lib.errors import RequestError
from noniid_lib.report.subjects import find_subjects
from tests.report.sample import made


def names(*given):
    return [subject.name for subject in find_subjects(*given)]


def test_every_form_of_one_partition_gives_the_same_counts(tmp_path):
    partition = made()
    version = partition.publish(tmp_path)
    subjects = find_subjects([partition, version, noniid_lib.open_shards(tmp_path), tmp_path, version.location.url])
    assert len({subject.name for subject in subjects}) == 5
    for subject in subjects:
        assert np.array_equal(subject.counts["train"].dense()[:, :-1], partition.matrix())


def test_names_say_what_differs(tmp_path):
    assert names([made(), made({"kind": "iid", "devices": 2})]) == ["dirichlet, α = 0.1", "iid"]
    assert names({"mine": made()}) == ["mine"]
    versions = [made(seed=seed).publish(tmp_path).id[:6] for seed in (3, 4)]
    assert names(tmp_path, versions) == ["dirichlet, α = 0.1, seed 3", "dirichlet, α = 0.1, seed 4"]


@pytest.mark.parametrize(("given", "message"), [([], "nothing to look at"), (3, "can't be shown")])
def test_other_things_are_refused(given, message):
    with pytest.raises(RequestError, match=message):
        find_subjects(given)


def test_a_folder_of_shards_is_no_sweep(tmp_path):
    with pytest.raises(RequestError, match="holds no published version"):
        find_subjects(made().publish(tmp_path).split_locations["train"])
