import pytest

from noniid_lib.lake.operations import Lake
from noniid_lib.storage.location import Location
from tests.storage.s3 import anywhere, s3  # noqa: F401


@pytest.fixture
def lake(tmp_path):
    return Lake(Location(str(tmp_path / "lake")))


@pytest.fixture
def any_lake(anywhere):  # noqa: F811
    return Lake(anywhere)
