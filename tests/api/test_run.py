import json
import multiprocessing
import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from noniid_lib import RequestError, open_shards, partition, run, steps
from noniid_lib.api.audit import audit
from noniid_lib.source.keys import loading
from noniid_lib.write import writer
from tests.samples import DIRICHLET, EXAMPLES, command, places, recipe, sample, save, shards

READERS = {
    "polars": lambda folder: pl.read_parquet(folder),
    "pyarrow": lambda folder: pl.from_arrow(pq.read_table(folder)),
    "pandas": lambda folder: pl.from_pandas(pd.read_parquet(folder).astype({"device": int})),
    "duckdb": lambda folder: duckdb.sql(f"from '{folder}/*/*.parquet'").pl(),
}


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_iris_example_reads_back_with_the_papers_sizes(tmp_path, read):
    run(EXAMPLES / "iris.yaml", dest=tmp_path)
    rows = read(f"{tmp_path}/latest/train").cast({"device": int})
    devices = rows.group_by("device").agg(pl.len(), pl.col("species").n_unique()).sort("device")
    assert devices["len"].to_list() == [45, 30, 30, 15, 15, 15] and devices["species"].to_list() == [2] * 6
    assert_frame_equal(rows.drop("device"), pl.read_parquet(EXAMPLES / "iris.parquet"), check_row_order=False)


@pytest.mark.extra
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_fashion_mnist_example_gives_252_devices_of_5_classes(tmp_path, read):
    version = run(EXAMPLES / "fashion-mnist.yaml", dest=tmp_path)
    rows, source = (
        read(version.split_locations["train"]),
        pl.read_parquet(EXAMPLES / "data/fashion-mnist/train.parquet"),
    )
    assert rows.group_by("device").agg(pl.col("label").n_unique())["label"].to_list() == [5] * 252
    pairs = [sorted(frame.select(pl.col("image").struct["bytes"], "label").rows()) for frame in (rows, source)]
    assert len(pairs[0]) == 60_000 and pairs[0] == pairs[1]


@pytest.mark.extra
def test_fashion_mnist_test_cells_are_within_one_row_of_their_train_proportion():
    tables = {split: pl.read_parquet(EXAMPLES / f"data/fashion-mnist/{split}.parquet") for split in ("train", "test")}
    for seed in range(20):
        scheme = {"kind": "dirichlet", "devices": 100, "alpha": 0.1}
        found = partition(tables, label="label", scheme=scheme, seed=seed, min_rows={"test": 0})
        assert np.abs(found.matrix("test") - found.matrix("train") / 6).max() < 1


def test_an_unchanged_run_loads_and_writes_nothing(tmp_path, monkeypatch):
    keys = recipe(tmp_path, sample())
    first, before = run(keys), files_of(tmp_path / "lake")
    monkeypatch.delattr(loading, "load_keys")
    again = run(keys, memory="1GB")
    assert (first.status, again.status, again.id) == ("published", "unchanged", first.id)
    assert files_of(tmp_path / "lake") == before


def test_the_id_depends_on_neither_paths_nor_spelling(tmp_path):
    assert run(recipe(tmp_path / "a", sample())).id == run(recipe(tmp_path / "b", sample(), label=" Y")).id


def test_a_source_rewritten_with_the_same_size_and_time_gives_a_new_version(tmp_path):
    path, frame = tmp_path / "source.parquet", sample().select("y", "x")
    keys = {"source": save(frame, path, compression="uncompressed"), "dest": tmp_path / "lake", "label": "y"}
    first, stat = run(keys, scheme=DIRICHLET), path.stat()
    save(frame.with_columns(-pl.col("x")), path, compression="uncompressed")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    second = run(keys, scheme=DIRICHLET)
    assert path.stat().st_size == stat.st_size and second.id != first.id
    assert shards(second)["x"].sum() == pytest.approx(-frame["x"].sum())


def test_readers_of_latest_see_only_the_second_of_two_versions(tmp_path):
    for devices in (3, 2):
        run(recipe(tmp_path, sample(), scheme={"kind": "iid", "devices": devices}))
    rows = pl.read_parquet(tmp_path / "lake/latest/train")
    assert rows.height == 1200 and rows["device"].max() == 1


def test_text_labels_give_one_partition_whatever_the_hash_seed_and_threads(tmp_path):
    source = save(sample(), tmp_path / "source.parquet")
    words = ["partition", "qp", source, "--label", "site", "--devices", 20, "--classes-per-device", 3, "--json"]
    found = {
        json.loads(command("noniid", *words[:3], tmp_path / n, *words[3:], **env).stdout)["version"]
        for n in "12"
        for env in [{"PYTHONHASHSEED": n, "OMP_NUM_THREADS": n, "POLARS_MAX_THREADS": n}]
    }
    scheme = {"kind": "qp", "devices": 20, "classes_per_device": 3}
    assert found == {run({"source": source, "dest": tmp_path / "3", "label": "site", "scheme": scheme}).id}


@pytest.mark.parametrize("ids", [None, "id"])
def test_going_back_to_a_recipe_restores_its_version(tmp_path, ids):
    run(recipe(tmp_path, sample(1000), id_column=ids))
    wanted = run(recipe(tmp_path, sample(), id_column=ids))
    run(recipe(tmp_path, sample(), id_column=ids, seed=1))
    back = run(recipe(tmp_path, sample(), id_column=ids))
    assert (back.id, back.status) == (wanted.id, "restored")
    assert open_shards(tmp_path / "lake").version.id == wanted.id


@pytest.mark.parametrize("pattern", ["train/device=1/*", "ids.parquet", "manifest.json"])
def test_a_damaged_extension_is_made_again_under_its_own_id(tmp_path, pattern):
    run(recipe(tmp_path, sample(1000), id_column="id"))
    version = run(recipe(tmp_path, sample(), id_column="id"))
    next(Path(version.location.url).glob(pattern)).write_bytes(b"{")
    mended = run(recipe(tmp_path, sample(), id_column="id"))
    assert (mended.id, mended.status) == (version.id, "mended") and audit(mended, against_source=True) == []


@pytest.mark.parametrize("moment", ["before labels", "before rows"])
def test_a_source_that_changes_under_a_run_starts_it_again(tmp_path, monkeypatch, moment):
    keys, changed = recipe(tmp_path, sample()), sample(seed=1).reverse()
    owner, name = (loading, "load_keys") if moment == "before labels" else (writer, "write_shards")
    original = getattr(owner, name)

    def interfere(*args, **kwargs):
        monkeypatch.undo()
        save(changed, keys["source"])
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, interfere)
    assert run(keys).id == run(recipe(tmp_path / "calm", changed)).id


def test_an_extension_whose_parent_is_overtaken_starts_again(tmp_path, monkeypatch):
    run(recipe(tmp_path, sample(1000), id_column="id"))
    original, rivals = steps.decide, []

    def overtaken(job):
        monkeypatch.undo()
        rivals.append(run({**recipe(tmp_path / "rival", sample(1100), id_column="id"), "dest": tmp_path / "lake"}))
        return original(job)

    monkeypatch.setattr(steps, "decide", overtaken)
    version = run(recipe(tmp_path, sample(), id_column="id"))
    assert version.manifest.parent == rivals[0].id
    assert_frame_equal(places(version).head(1100), places(rivals[0]))


def test_max_removed_refuses_a_shrunken_source(tmp_path):
    run(recipe(tmp_path, sample(1000)))
    kept = run(recipe(tmp_path, sample(900), max_removed=0.1))
    with pytest.raises(RequestError, match="100 of the 900 rows"):
        run(recipe(tmp_path, sample(800), max_removed=0.1))
    assert open_shards(tmp_path / "lake").version.id == kept.id


def test_keep_versions_retains_the_newest(tmp_path):
    ids = [run(recipe(tmp_path, sample(), seed=seed, keep_versions=2)).id for seed in range(4)]
    assert sorted(os.listdir(tmp_path / "lake/versions")) == sorted(ids[2:])


def test_where_and_columns_choose_what_is_written(tmp_path):
    version = run(recipe(tmp_path, sample(), where="x > 0 and site <> 'site 3'", columns=["X", "id"]))
    wanted = sample().filter(pl.col("x") > 0, pl.col("site") != "site 3").select("id", "x")
    assert_frame_equal(shards(version).drop("device", "split").sort("id"), wanted)
    assignment = pl.read_parquet(f"{version.location}/assignment.parquet")
    assert assignment["device"].is_not_null().arg_true().to_list() == wanted["id"].to_list()


@pytest.mark.parametrize(("column", "keys"), [("Device", {}), ("fold", {"folds": 2})])
def test_a_column_that_ours_would_hide_is_refused(tmp_path, column, keys):
    with pytest.raises(RequestError, match=f'"{column}" has the name of'):
        run(recipe(tmp_path, sample().rename({"x": column}), **keys))
    assert not (tmp_path / "lake").exists()


def test_assignment_only_output_copies_no_data(tmp_path):
    version = run(recipe(tmp_path, sample(), output="assignment"))
    assert set(os.listdir(version)) == {"assignment.parquet", "counts.parquet", "files.parquet", "manifest.json"}
    devices = pl.read_parquet(f"{version.location}/assignment.parquet")["device"]
    assert devices.to_list() == places(run(recipe(tmp_path, sample())))["device"].to_list()
    assert audit(version, against_source=True) == []


def test_a_sweep_reads_labels_once_and_makes_a_lake_for_each_setting(tmp_path, monkeypatch):
    loads, original = [], loading.load_keys
    monkeypatch.setattr(loading, "load_keys", lambda *a, **k: loads.append(1) or original(*a, **k))
    versions = run(recipe(tmp_path, sample(), sweep={"seed": [0, 1], "scheme.alpha": [0.1, 1]}))
    assert list(versions) == ["seed=0/alpha=0.1", "seed=0/alpha=1", "seed=1/alpha=0.1", "seed=1/alpha=1"]
    assert len(loads) == 1
    alone = run(recipe(tmp_path / "alone", sample(), seed=1, scheme={**DIRICHLET, "alpha": 1}))
    assert open_shards(tmp_path / "lake/seed=1/alpha=1").version.id == alone.id


def test_indices_give_a_shards_rows_in_the_order_of_its_file(tmp_path):
    frame = sample().reverse()
    found = partition(frame, label="y", scheme=DIRICHLET, holdout=0.2, id_column="id", where="x < 1")
    found.publish(tmp_path)
    for device, split in ((0, "train"), (7, "test")):
        assert_frame_equal(
            frame[found.indices(device, split)], pl.DataFrame(open_shards(tmp_path).device(device, split))
        )


def test_an_edited_manifest_is_made_again(tmp_path):
    manifest = run(recipe(tmp_path, sample())).location / "manifest.json"
    original = manifest.read()
    manifest.write(original.replace(b'"seed":0', b'"seed":1'))
    mended = run(recipe(tmp_path, sample()))
    assert mended.status == "mended" and (mended.location / "manifest.json").read() == original


def test_an_override_of_none_clears_its_key(tmp_path):
    version = run(recipe(tmp_path, sample(), holdout=0.2, seed=3), holdout=None, seed=None)
    assert version.id == run(recipe(tmp_path / "plain", sample())).id


def test_a_sweep_over_one_floor_keeps_the_others_and_can_be_shown(tmp_path):
    sweep = {"min_rows.test": [1, 2], "holdout.test": [0.1]}
    versions = run(recipe(tmp_path, sample(), holdout=0.2, min_rows=60, sweep=sweep))
    assert min(version.manifest.splits["train"].sizes.least for version in versions.values()) >= 60
    assert "test=2/test=0.1" in command("noniid", "show", tmp_path / "lake").stdout


def test_mending_never_doubles_the_rows_of_renamed_files(tmp_path):
    keys = recipe(tmp_path, sample())
    file = next(Path(run(keys).location.url).glob("train/device=1/*"))
    renamed = file.rename(file.with_name("copy.parquet"))
    mended = run(keys)
    assert mended.status == "mended" and audit(mended, against_source=True) == [] and renamed.exists()


def test_the_command_takes_any_name_for_a_sources_split(tmp_path):
    save(sample().head(900), tmp_path / "a"), save(sample().tail(300), tmp_path / "b")
    done = command(
        "noniid", *["partition", "iid", "dev=b", "train=a", "lake", "--devices", "2", "--json"], cwd=tmp_path
    )
    assert json.loads(done.stdout)["source_rows"] == {"train": 900, "dev": 300}


def test_an_unchanged_run_still_names_a_file_that_it_skips(tmp_path, caplog):
    keys = {**recipe(tmp_path, sample()), "source": save(sample(), tmp_path / "data/a.parquet").parent}
    run(keys)
    (tmp_path / "data/more.csv").write_text("id,y\n1,2\n")
    assert run(keys).status == "unchanged" and "more.csv" in caplog.text


def test_pandas_reads_the_same_numbers_through_fastparquet(tmp_path):
    frame = sample().with_columns(id=np.random.default_rng(0).integers(2**60, size=1200))
    version = run(recipe(tmp_path, frame, id_column="id", server_holdout=10, folds=2))
    for name in ("ids", "counts", "assignment", f"train/device=0/part-0-{version.id}"):
        path = f"{version.location}/{name}.parquet"
        theirs, true = pd.read_parquet(path, engine="fastparquet"), pd.read_parquet(path)
        for column in true.select_dtypes("number"):
            assert theirs[column].fillna(-1).tolist() == true[column].fillna(-1).tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_indices_and_is_told_why_it_cannot_run(tmp_path):
    keys = recipe(tmp_path, sample())
    wanted = open_shards(run(keys)).indices(2).tolist()

    def work():
        assert open_shards(keys["dest"]).indices(2).tolist() == wanted
        for call in (lambda: run(keys, seed=1), lambda: partition([0, 1], scheme={"kind": "iid", "devices": 2})):
            with pytest.raises(RequestError, match="spawn"):
                call()

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
