import shutil

import pytest

from noniid_lib import RequestError, open_shards, replay
from tests.source.media_runs import features, in_source_order, notes, pictures, png, publish


def classes_by_path(table, column="image"):
    names = features(table)["label"]["names"]
    return {row[column]["path"]: names[row["label"]] if row["label"] >= 0 else None for row in table.to_pylist()}


def test_every_image_is_a_row_with_its_bytes_or_is_named(tmp_path):
    data, lake = tmp_path / "data", tmp_path / "lake"
    names = ["test tube/a.png", "train/test_0.png", "cat/B.PNG", "cat/young/c.png", "cat/_DSC1.png", "cat/license.png"]
    written = pictures(data, *names, "loose.png")
    for name, content in {"cat/empty.png": b"", "cat/.DS_Store": b"x", "cat/._B.PNG": b"x", "cat/d.heic": b"x"}.items():
        (data / name).write_bytes(content)
    (data / "train/same.png").symlink_to(data / "cat/B.PNG")
    written["train/same.png"] = written["cat/B.PNG"]
    said = notes(publish(data, lake, label="label"))
    table = in_source_order(lake)
    assert {image["path"]: image["bytes"] for image in table["image"].to_pylist()} == written
    assert classes_by_path(table) == {name: name.split("/")[0] if "/" in name else None for name in written}
    assert features(table)["image"] == {"_type": "Image"}
    assert all(name in said for name in ("cat/empty.png", "cat/d.heic", "loose.png"))
    assert "DS_Store" not in said


def test_split_folders_share_class_numbers_and_paths_serve_as_ids(tmp_path):
    data, lake = tmp_path / "data", tmp_path / "lake"
    pictures(data, "train/a/0.png", "train/b/0.png", "train/b/1.png", "test/b/0.png", "test/b/1.png")
    publish(data, lake, label="label", id_column="image.path")
    assert in_source_order(lake, "test")["label"].to_pylist() == [1, 1]
    assert classes_by_path(in_source_order(lake, "test")) == {"test/b/0.png": "b", "test/b/1.png": "b"}
    assert open_shards(lake).rows(0).to_numpy()[0].shape[1:] == (1, 3, 4)
    publish(
        data, tmp_path / "pooled", label="label", id_column="image.path", read={"splits": {"train": ["train", "test"]}}
    )
    assert len(in_source_order(tmp_path / "pooled")) == 5


def test_class_numbers_outlast_folders_that_come_and_go(tmp_path):
    data, lake = tmp_path / "data", tmp_path / "lake"
    keys = {"label": "label", "id_column": "image.path", "max_removed": 0.9}
    pictures(data, *(f"{name}/{at}.png" for name in "bcd" for at in range(4)))
    first = publish(data, lake, **keys)
    before = set(open_shards(lake).device(0)["image"].combine_chunks().field("path").to_pylist())
    shutil.rmtree(data / "c")
    pictures(data, "a/0.png", "a/1.png", start=50)
    second = publish(data, lake, **keys)
    table = in_source_order(lake)
    assert second.manifest.parent == first.id
    assert features(table)["label"]["names"] == ["b", "c", "d", "a"]
    assert table["label"].to_pylist() == [3] * 2 + [0] * 4 + [2] * 4
    after = set(open_shards(lake).device(0)["image"].combine_chunks().field("path").to_pylist())
    assert {path for path in before if path[0] != "c"} <= after
    data = data.rename(tmp_path / "moved")
    assert publish(data, lake, **keys).id == second.id
    replay(second, tmp_path / "again", data)
    assert in_source_order(tmp_path / "again").equals(table, check_metadata=True)


def test_a_files_bytes_and_its_class_are_part_of_the_id(tmp_path):
    data, lake = tmp_path / "data", tmp_path / "lake"
    pictures(data, "a/0.png", "a/1.png", "b/2.png")
    ids = [publish(data, lake, label="label").id]
    (data / "a/1.png").rename(data / "b/1.png")
    ids.append(publish(data, lake, label="label").id)
    (data / "b/1.png").write_bytes(png(9))
    assert len({*ids, publish(data, lake, label="label").id}) == 3


def test_a_list_of_class_folders_is_the_way_to_a_class_named_test(tmp_path):
    pictures(tmp_path / "data", "cat/0.wav", "test/0.wav")
    with pytest.raises(RequestError, match="several splits"):
        publish(tmp_path / "data", tmp_path / "lake")
    publish([tmp_path / "data/cat", tmp_path / "data/test"], tmp_path / "lake")
    table = in_source_order(tmp_path / "lake")
    assert classes_by_path(table, "audio") == {"cat/0.wav": "cat", "test/0.wav": "test"}
    assert features(table)["audio"] == {"_type": "Audio"}


def test_key_value_folders_are_columns(tmp_path):
    pictures(tmp_path / "data", "site=x/a/0.png", "site=y/b/0.png")
    publish(tmp_path / "data", tmp_path / "lake")
    assert in_source_order(tmp_path / "lake").select(["label", "site"]).to_pydict() == {
        "label": [0, 1],
        "site": ["x", "y"],
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [(["pets/a/0.png", "pets/b/0.png"], "only class"), (["a/\udcff.png", "b/0.png"], "isn't UTF-8")],
)
def test_a_bad_folder_is_refused(names, message, tmp_path):
    pictures(tmp_path / "data", *names)
    with pytest.raises(RequestError, match=message):
        publish(tmp_path / "data", tmp_path / "lake")
