import pytest

from noniid_lib.storage.location import Location
from tests.storage.s3 import s3  # noqa: F401
from tests.storage.servers import azurite, azurite_endpoint, seaweedfs, seaweedfs_endpoint  # noqa: F401

REAL_SERVERS = [pytest.param(name, marks=pytest.mark.extra) for name in ("seaweedfs", "azurite")]


@pytest.fixture(params=["disk", "s3", *REAL_SERVERS])
def anywhere(request, tmp_path):
    """A folder that isn't there yet, on each kind of store."""
    root = Location(str(tmp_path)) if request.param == "disk" else request.getfixturevalue(request.param)
    return getattr(root, "bucket", root) / "some where/é+%20"
