import subprocess
import sys
import time

from noniid_lib.storage import lease
from noniid_lib.storage.lease import PATIENCE, Lease, new_holder


def test_a_lease_lives_until_it_is_released(anywhere):
    (mine := Lease(anywhere / new_holder())).take()
    assert mine.lives(now := mine.location.entry().modified)
    mine.release()
    assert not mine.lives(now) and anywhere.names() == []


def test_only_this_machines_processes_are_known_to_have_ended(anywhere):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        token, machine, _ = new_holder().split("-")
    here, elsewhere = (Lease(anywhere / f"{token}-{each}-{ended.pid}") for each in (machine, "0" * 16))
    here.location.write(b"."), elsewhere.location.write(b".")
    now = elsewhere.location.entry().modified
    assert (here.lives(now), elsewhere.lives(now), elsewhere.lives(now + PATIENCE + 1)) == (False, True, False)


def test_a_holder_gives_signs_of_life(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.01)
    (mine := Lease(lease.Location(str(tmp_path)) / new_holder())).take()
    first, deadline = mine.location.entry().modified, time.monotonic() + 10
    while mine.location.entry().modified == first:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    mine.release()
