"""What an export does to its folder, whatever the format."""

import json
import os
import shutil
import signal
import sys
import time
from itertools import count

import pytest

from noniid_lib import RequestError, open_shards, run
from noniid_lib.exports import json_lines
from noniid_lib.exports.marker import MARKER
from tests.exports.exported import contents, iid, keys, marker, opened
from tests.lake.processes import finish, start
from tests.samples import sample, save
from tests.storage.s3 import anywhere, s3  # noqa: F401


def test_a_new_version_replaces_only_the_listed_files(tmp_path, anywhere):  # noqa: F811
    (anywhere / "train/notes.txt").write(b"mine")
    first = opened(tmp_path, holdout=0.2).export(anywhere, "jsonl")
    shards = opened(tmp_path, scheme=iid(2))
    second = shards.export(anywhere, "jsonl")
    assert len(first.files) == 6 and second.files == ("train/0.jsonl", "train/1.jsonl")
    assert anywhere.sizes().keys() == {*second.files, MARKER, "train/notes.txt"}
    found = json.loads((anywhere / MARKER).read())
    assert (found["lake"], found["version"], found["finished"]) == (str(tmp_path / "lake"), shards.version.id, True)
    assert shards.export(anywhere, "jsonl").status == "unchanged"
    (anywhere / "train/1.jsonl").remove()
    assert shards.export(anywhere, "jsonl").status == "written"
    assert shards.export(anywhere, "jsonl", features="x").status == "written"


def test_a_file_that_was_edited_is_written_again(tmp_path):
    shards, file = opened(tmp_path), tmp_path / "out/train/0.jsonl"
    shards.export(tmp_path / "out", "jsonl")
    whole = file.read_bytes()
    file.write_bytes(whole[::-1])
    shards.export(tmp_path / "out", "jsonl")
    assert file.read_bytes() == whole


@pytest.mark.parametrize("foreign", ["train/0.jsonl", "train/77.jsonl", "train", "train/0.jsonl/inner", MARKER])
def test_another_file_in_the_way_is_refused(tmp_path, foreign):
    (file := tmp_path / "out" / foreign).parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(RequestError, match=r"didn't write|is damaged"):
        opened(tmp_path).export(tmp_path / "out", "jsonl")
    assert contents(tmp_path / "out") == {foreign: b"mine"}


def test_another_lake_or_format_is_refused_but_a_moved_lake_is_not(tmp_path):
    shards, out = opened(tmp_path), tmp_path / "out"
    shards.export(out, "jsonl")
    with pytest.raises(RequestError, match="another lake"):
        opened(tmp_path / "other", seed=1).export(out, "jsonl")
    with pytest.raises(RequestError, match='in the format "jsonl"'):
        shards.export(out, "indices")
    shutil.move(tmp_path / "lake", tmp_path / "moved")
    run(keys(tmp_path, dest=tmp_path / "moved", seed=2, export={"jsonl": out}))
    assert marker(out)["lake"] == str(tmp_path / "moved")


@pytest.mark.parametrize("listed", ["../kept.txt", "ABSOLUTE", "train/../../kept.txt", "..\\kept.txt", "link/kept.txt"])
def test_a_markers_list_cannot_lead_out_of_the_folder(tmp_path, listed):
    out, kept = tmp_path / "out", tmp_path / "kept.txt"
    opened(tmp_path).export(out, "jsonl")
    kept.write_text("mine")
    (out / "link").symlink_to(tmp_path)
    edited = marker(out)
    edited["files"][listed.replace("ABSOLUTE", str(kept))] = [4, "0"]
    (out / MARKER).write_text(json.dumps(edited))
    with pytest.raises(RequestError, match=r"is damaged|symbolic link"):
        opened(tmp_path, seed=1).export(out, "jsonl")
    assert kept.read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("data/train", "data/train/out", "reaches into"),
        ("data/train", "data", "reaches into"),
        ("data/train", "alias/out", "reaches into"),
        ("data/**/*.parquet", "data/a/b", "reaches into"),
        ("data/*/*.parquet", "data/out", "reaches into"),
        ("data/train", "lake", "lake's files"),
        ("data/train", "lake/versions/out", "lake's files"),
        ("data/train", "lake/latest/out", "lake's files"),
        ("data/train", "file/out", "isn't a folder"),
        ("data/train/*.parquet", "data/train/out", None),
        ("data/train", "lake/exported", None),
    ],
)
def test_a_folder_that_the_source_or_the_lake_reaches_is_refused(tmp_path, source, out, message):
    save(sample(30), tmp_path / "data/train/rows.parquet")
    (tmp_path / "alias").symlink_to(tmp_path / "data/train")
    (tmp_path / "file").touch()
    shards = open_shards(run({"source": tmp_path / source, "dest": tmp_path / "lake", "scheme": iid()}))
    if message is None:
        assert shards.export(tmp_path / out, "jsonl").status == "written"
        return
    before = contents(tmp_path)
    with pytest.raises(RequestError, match=message):
        shards.export(tmp_path / out, "jsonl")
    assert contents(tmp_path) == before


def test_a_trainers_own_folder_may_not_be_the_source(tmp_path):
    shards = opened(tmp_path, source=save(sample(30), tmp_path / "data/test/rows.parquet").parent, holdout=0.2)
    with pytest.raises(RequestError, match="reaches into"):
        shards.export(tmp_path / "data", "pfllib", features="x")


def test_an_export_that_is_overtaken_starts_again(tmp_path, monkeypatch):
    slow, fast, out = opened(tmp_path), opened(tmp_path, scheme=iid(5)), tmp_path / "out"
    write = json_lines.write

    def overtaken(draft):
        write(draft)
        monkeypatch.undo()
        monkeypatch.setattr(time, "sleep", lambda _: None)
        fast.export(out, "jsonl")

    monkeypatch.setattr(json_lines, "write", overtaken)
    slow.export(out, "jsonl")
    slow.export(tmp_path / "alone", "jsonl")
    assert contents(out / "train") == contents(tmp_path / "alone/train") and marker(out)["finished"]


def export_until(step, version, out, format):
    """Be killed just before that change to the folder."""
    shards, steps = open_shards(version), count(1)

    def hook(event, arguments):
        changes = event in ("os.rename", "os.link", "os.remove") and any(out in str(one) for one in arguments)
        if changes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    shards.export(out, format)


def killed_exports(folder, format):
    """For each change that an export of a new version makes, a folder in which it was killed just before that."""
    old = opened(folder, holdout=0.2)
    new = opened(folder, holdout=0.2, scheme=iid(2), seed=1)
    for step in count(1):
        old.export(out := folder / f"out-{step}", format)
        if (code := finish(start(export_until, step, os.fspath(new), str(out), format))) == 0:
            assert step > 6
            return
        assert code == -signal.SIGKILL
        yield old, new, out


@pytest.mark.extra
def test_an_export_that_is_killed_at_any_step_never_looks_finished_and_a_rerun_finishes_it(tmp_path):
    def rows(folder):
        return {path: data for path, data in contents(folder).items() if not path.startswith(MARKER)}

    states = set()
    for number, (old, new, out) in enumerate(killed_exports(tmp_path, "jsonl")):
        whole = {one.version.id: rows(one.export(tmp_path / one.version.id, "jsonl").out) for one in (old, new)}
        found, left = marker(out), rows(out)
        states.add(found["finished"])
        assert any(left.items() <= files.items() for files in whole.values()), "rows of two versions"
        if found["finished"]:
            assert left == whole[found["version"]]
        if "train/0.jsonl" in left:
            assert left in whole.values()
        again = (old, new)[number % 2]
        again.export(out, "jsonl")
        assert contents(out).keys() == {MARKER, *whole[again.version.id]} and rows(out) == whole[again.version.id]
    assert states == {True, False}
