"""Each case runs in a new interpreter, since what matters is what the parent did before the fork."""

import subprocess
import sys

import pytest

import noniid_lib
from tests.adapters.lakes import IID, published
from tests.samples import sample
from tests.storage.s3 import s3  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")

SCRIPT = """
import os, signal, sys
lake = sys.argv[1]
{parent}
if not os.fork():
    signal.alarm(40)
    import noniid_lib
    shards = noniid_lib.open_shards(lake)
    try:
        {child}
        print("served")
    except noniid_lib.RequestError as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0, "the child hung or failed"
"""
USE_POLARS = "import polars; polars.Series([2, 1, 3]).sort()"
READ = (
    "shards.device(1), shards.pooled(), shards.counts, shards.rows(1).to_pandas(), "
    "shards.rows(transform=noniid_lib.FeatureNoise(1)).to_numpy()"
)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    keys = {"label": "site", "id_column": "id", "columns": ["x", "site"]}
    return published(tmp_path_factory.mktemp("forks"), sample().to_arrow(), **keys).version.location.url


def forked(lake, parent, child):
    script = SCRIPT.format(parent=parent, child=child)
    done = subprocess.run([sys.executable, "-c", script, lake], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("parent", [USE_POLARS, "import noniid_lib; noniid_lib.open_shards(lake).rows(0).to_polars()"])
def test_polars_is_refused_in_the_child_of_a_process_that_used_it(lake, parent):
    assert "spawn or forkserver" in forked(lake, parent, "shards.rows(1).to_polars()")


@pytest.mark.parametrize("parent", ["", "import polars, noniid_lib; noniid_lib.open_shards(lake).rows(0).to_numpy()"])
def test_polars_is_served_in_the_child_of_a_process_that_did_not(lake, parent):
    assert forked(lake, parent, "shards.rows(1).to_polars().sort('x')") == "served"


def test_a_child_reads_shards_whatever_its_parent_did(lake):
    parent = f"{USE_POLARS}; import noniid_lib; shards = noniid_lib.open_shards(lake); {READ}"
    assert forked(lake, parent, READ) == "served"


@pytest.mark.extra
def test_a_child_reads_from_s3_after_its_parent_has(s3):  # noqa: F811
    lake = (s3.bucket / "lake").url
    noniid_lib.partition(sample().select("x", "y"), "y", scheme=IID).publish(lake)
    assert forked(lake, "import noniid_lib; noniid_lib.open_shards(lake).pooled()", READ) == "served"


def test_a_child_is_told_of_a_missing_file_and_leaves_no_process_behind(s3):  # noqa: F811
    (s3.bucket / "file").write(b"1")
    script = """
import multiprocessing, psutil, sys
from noniid_lib.storage.location import Location
bucket = Location(sys.argv[1])
def work(_):
    try:
        (bucket / "missing").read()
    except FileNotFoundError:
        return (bucket / "file").read(), len(psutil.Process().children())
bucket.names()
with multiprocessing.get_context("fork").Pool(1) as daemons:
    assert daemons.apply_async(work, [0]).get(40) == (b"1", 1)
"""
    # The relay shares stderr, so this returns only when it has ended too.
    done = subprocess.run([sys.executable, "-c", script, s3.bucket.url], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="it takes the threads' names")
def test_a_pool_that_is_slow_to_answer_is_not_taken_for_a_dead_one(lake):
    slow = "import polars, time; polars.Series.sort = lambda self: time.sleep(30); shards.rows(1).to_polars()"
    assert forked(lake, "", slow) == "served"
