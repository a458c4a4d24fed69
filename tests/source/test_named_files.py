import pandas as pd
import pytest

from noniid_lib import RequestError, open_shards, replay
from tests.source.media_runs import features, in_source_order, pictures, png, publish

KEYS = {"label": "finding", "read": {"files": {"scan": "images"}}}


def table_of(folder, names, suffix="parquet"):
    frame = pd.DataFrame({"scan": names, "finding": [at % 2 for at in range(len(names))]})
    getattr(frame, f"to_{suffix}")(path := folder / f"labels.{suffix}", index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_named_files_are_embedded_and_count_towards_the_id(suffix, tmp_path):
    data, lake = tmp_path / "data", tmp_path / "lake"
    written = pictures(data / "images", "007.png", "b.PNG", "p/c.png", "d.png", "unused.png")
    source = table_of(data, ["007", "b.PNG", "p\\c.png", "./d.png"], suffix)
    first = publish(source, lake, **KEYS)
    table = in_source_order(lake)
    assert table["scan"].to_pylist() == [{"bytes": content, "path": name} for name, content in written.items()][:4]
    assert features(table)["scan"] == {"_type": "Image"}
    assert open_shards(lake).rows(0).to_numpy()[0].shape == (2, 1, 3, 4)
    assert len(open_shards(lake).rows(0).to_pandas()) == 2
    (data / "images/unused.png").write_bytes(png(99))
    source = data.rename(tmp_path / "moved") / source.name
    assert publish(source, lake, **KEYS).id == first.id
    assert replay(first, tmp_path / "again", source).id == first.id
    (source.parent / "images/d.png").write_bytes(png(99))
    assert publish(source, lake, **KEYS).id != first.id
    assert in_source_order(lake)["scan"][3]["bytes"].as_py() == png(99)


def test_bare_names_are_found_in_subfolders_and_no_name_is_no_image(tmp_path):
    written = pictures(tmp_path / "images", "001/a.png", "002/b.png")
    publish(table_of(tmp_path, ["b.png", None, "a.png"]), tmp_path / "lake", **KEYS)
    scans = in_source_order(tmp_path / "lake")["scan"].to_pylist()
    assert [scan and scan["bytes"] for scan in scans] == [written["002/b.png"], None, written["001/a.png"]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.png", 'doesn\'t hold.*"gone.png"'),
        ("../outside.png", "doesn't hold"),
        ("{}/outside.png", "doesn't hold"),
        ("mask.png", "doesn't hold"),
        ("twice", "could mean any"),
        ("sound.wav", "both images and audio"),
    ],
)
def test_a_name_that_is_no_one_file_of_the_folder_is_refused(name, message, tmp_path):
    pictures(tmp_path / "images", "a.png", "twice.png", "twice.jpg", "masks/mask.png", "sound.wav", "../outside.png")
    with pytest.raises(RequestError, match=message):
        publish(table_of(tmp_path, ["a.png", name.format(tmp_path)]), tmp_path / "lake", **KEYS)
    assert not (tmp_path / "lake/latest.json").exists()
