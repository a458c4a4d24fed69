import pyarrow as pa
import pytest

from noniid_lib.errors import RequestError
from noniid_lib.source.keys.loading import load_keys
from tests.source.making import frame_of, opened, whole, write


def files(root, *names):
    for number, name in enumerate(names):
        write(root / name, {"n": [number]})


def numbers(source):
    return whole(source)["n"].to_pylist()


def test_side_files_are_skipped_and_files_without_a_suffix_are_not(tmp_path):
    files(tmp_path, "a.parquet", "b/000000_0", "c.parquet.gzip", "_temporary/x.parquet", ".a.parquet")
    for name in ("_SUCCESS", ".a.parquet.crc", "_manifest.json", "README.md", "LICENSE", "a.parquet.tmp"):
        (tmp_path / name).write_text("not data")
    assert numbers(opened(tmp_path)) == numbers(opened(tmp_path / "*")) == [0, 1, 2]


@pytest.mark.parametrize("name", ["a[1].parquet", "*.parquet", "é ü/a?.parquet"])
def test_a_real_name_is_never_a_pattern(tmp_path, name):
    files(tmp_path, name, "a1.parquet", "é ü/ab.parquet")
    assert frame_of(opened(tmp_path / name), ["n"])["n"].to_list() == [0]


def test_a_glob_works_beneath_a_folder_with_brackets(tmp_path):
    files(tmp_path, "run [1]/a.parquet", "run [1]/b.parquet", "run 1/c.parquet")
    assert numbers(opened(tmp_path / "run [1]")) == numbers(opened(tmp_path / "run [1]/*.parquet")) == [0, 1]


def test_a_file_reached_twice_is_read_once(tmp_path):
    files(tmp_path, "d/a.parquet", "d/e/b.parquet")
    (tmp_path / "link").symlink_to(tmp_path / "d")
    assert numbers(opened(tmp_path / "d", tmp_path / "link/a.parquet", tmp_path / "d/**")) == [0, 1]


def test_links_to_folders_are_followed_but_not_in_circles(tmp_path):
    files(tmp_path, "d/a.parquet", "other/b.parquet")
    (tmp_path / "d/more").symlink_to(tmp_path / "other")
    (tmp_path / "other/back").symlink_to(tmp_path / "d")
    assert numbers(opened(tmp_path / "d")) == [0, 1]
    (tmp_path / "d/c.parquet").symlink_to(tmp_path / "gone")
    with pytest.raises(RequestError, match="link to a missing file"):
        opened(tmp_path / "d")


def test_one_file_cannot_be_in_two_splits(tmp_path):
    files(tmp_path, "a.parquet", "b.parquet")
    with pytest.raises(RequestError, match="both the train and the test"):
        opened(train=tmp_path, test=tmp_path / "b.parquet")


def test_train_comes_first_and_other_splits_by_name(tmp_path):
    files(tmp_path, "a.parquet", "b.parquet", "c.parquet")
    source = opened(validation=tmp_path / "a.parquet", test=tmp_path / "b*", train=tmp_path / "c.parquet")
    assert list(source.splits) == ["train", "test", "validation"]
    assert numbers(source) == [2, 1, 0]


@pytest.mark.parametrize(
    ("train", "test", "form"),
    [
        ("train-00000.parquet", "test-00000.parquet", ("train*", "test*")),
        ("a/train/a.parquet", "a/test/a.parquet", ("a/train", "a/test")),
        ("split=train/a.parquet", "split=test/a.parquet", ("split=train", "split=test")),
        ("data/mnist_train.parquet", "data/mnist_test.parquet", ("data/mnist_train*", "data/mnist_test*")),
    ],
)
def test_splits_are_not_pooled_and_the_printed_form_works(tmp_path, train, test, form):
    files(tmp_path, train, test)
    for attempt in (lambda: opened(tmp_path), lambda: opened(tmp_path / "**"), lambda: opened(train=tmp_path)):
        with pytest.raises(RequestError) as refusal:
            attempt()
        assert f'{{train: "{tmp_path / form[0]}", test: "{tmp_path / form[1]}"}}' in str(refusal.value)
    assert opened(train=tmp_path / form[0], test=tmp_path / form[1]).splits == {"train": 1, "test": 1}
    assert opened(tmp_path / train, tmp_path / test).splits == {"train": 2}


def test_folders_named_for_splits_give_the_splits(tmp_path):
    files(tmp_path, "Training/train/a.parquet", "Training/bus/a.parquet", "val/a.parquet", "test/a.parquet")
    assert list(opened(tmp_path).splits.items()) == [("train", 2), ("test", 1), ("val", 1)]
    assert opened(tmp_path / "Training").splits == {"train": 2}


def test_a_test_file_among_unnamed_ones_is_refused(tmp_path):
    files(tmp_path, "part-0.parquet", "test-0.parquet")
    with pytest.raises(RequestError, match="several splits"):
        opened(train=tmp_path)


@pytest.mark.parametrize(
    "names", [("blood_test.parquet", "latest.parquet"), ("test-0.parquet", "test-1.parquet"), ("y=train/a", "y=test/a")]
)
def test_names_that_only_resemble_splits_pass(tmp_path, names):
    files(tmp_path, *names)
    assert opened(tmp_path).rows == 2


@pytest.mark.parametrize("given", ["", "data", "data/*.parquet", "**/*.parquet"])
@pytest.mark.parametrize(("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_table_formats_are_refused(tmp_path, log, kind, given):
    files(tmp_path, "data/a.parquet", log)
    with pytest.raises(RequestError, match=f"{kind} table.*deleted rows"):
        opened(tmp_path / given)
    assert opened(tmp_path / "data/a.parquet").rows == 1


def test_dest_is_refused_only_where_the_source_would_reach_it(tmp_path):
    files(tmp_path, "d/a.parquet")
    (tmp_path / "link").symlink_to(tmp_path / "d")
    for source, dest in [("d", "d"), ("d", "d/lake"), ("d", "link/lake"), ("d/**/*.parquet", "d/x/y"), ("d/*", "d/x")]:
        with pytest.raises(RequestError, match="inside the source"):
            opened(tmp_path / source, dest=tmp_path / dest)
    for source, dest in [("d", "d2"), ("d", ""), ("d/*.parquet", "d/lake"), ("d/a.parquet", "d")]:
        assert opened(tmp_path / source, dest=tmp_path / dest).rows == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("gone.parquet", "doesn't exist"),
        ("*.parquet", "matches no file"),
        ("", "no Parquet, CSV.* file, only .rows.xlsx."),
    ],
)
def test_a_source_without_files_is_refused(tmp_path, given, message):
    (tmp_path / "rows.xlsx").write_text("a\n1\n")
    with pytest.raises(RequestError, match=message):
        opened(tmp_path / given)


def test_hive_values_are_read_as_typed(tmp_path):
    root = tmp_path / "above=1"
    names = ["y=007/k=-3/a.parquet", "y=7/k=10/a.parquet", "y=__HIVE_DEFAULT_PARTITION__/k=0/a", "y=a%2Fb/k=0/a"]
    files(root, *names)
    for source in (opened(root), opened(root / "y=*/*/*"), opened(*(root / name for name in names))):
        assert whole(source).to_pydict() == {"n": [0, 1, 2, 3], "y": ["007", "7", None, "a/b"], "k": [-3, 10, 0, 0]}
        assert source.schema.types == [pa.int64(), pa.string(), pa.int64()]
        assert load_keys(source, label="y").classes.keys == ("007", "7", "a/b")


def test_a_stored_column_wins_over_the_path(tmp_path):
    write(tmp_path / "y=1/a.parquet", {"y": pa.array([1], pa.int8())})
    assert whole(opened(tmp_path)).schema == pa.schema({"y": pa.int8()})


def test_a_published_split_is_a_hive_tree_but_a_version_is_not(tmp_path):
    version = tmp_path / "versions/v"
    files(version, "train/device=3/p.parquet", "train/device=4/p.parquet", "assignment.parquet", "manifest.json")
    (tmp_path / "latest").symlink_to(version)
    assert whole(opened(tmp_path / "latest/train")).to_pydict() == {"n": [0, 1], "device": [3, 4]}
    for folder in (tmp_path, tmp_path / "latest"):
        with pytest.raises(RequestError, match=r"published version.*/train"):
            opened(folder)


def test_hive_escapes_that_are_not_text_are_refused_rather_than_merged(tmp_path):
    for value in ("%FE", "%FF"):
        write(tmp_path / f"y={value}/a.parquet", {"n": [1]})
    with pytest.raises(RequestError, match=r"%FE.*UTF-8"):
        opened(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("loop", "loop of symbolic links"), ("n" * 300, "too long a name")])
def test_a_path_that_the_system_rejects_is_a_bad_request(tmp_path, name, message):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(RequestError, match=message):
        opened(tmp_path / name)


def test_a_glob_reads_the_parquet_that_it_matches_by_any_name(tmp_path):
    files(tmp_path, "a.parquet", "a.parquet.0001", "b/_old/c.parquet")
    assert numbers(opened(tmp_path / "a.parquet*")) == [0, 1]
    assert numbers(opened(tmp_path / "*/_old/*")) == [2]


def test_a_glob_that_matches_a_broken_link_is_refused(tmp_path):
    files(tmp_path, "a.parquet")
    (tmp_path / "b.parquet").symlink_to("gone")
    with pytest.raises(RequestError, match="link to a missing file"):
        opened(tmp_path / "*.parquet")


def test_skipped_files_are_named_only_if_they_could_be_data(tmp_path):
    files(tmp_path, "a.parquet", "_metadata")
    for name in ("_SUCCESS", ".a.parquet.crc", "README.md", "LICENSE", ".gitattributes", "dataset_info.json"):
        (tmp_path / name).write_text("not data")
    assert load_keys(opened(tmp_path), label="n").notes == ()
    files(tmp_path, "b.parquet.tmp", "_old/c.parquet", "patient=17/d.csv")
    [note] = load_keys(opened(tmp_path), label="n").notes
    assert note.kind == "skipped"
    assert '3 files that could be data: "_old/c.parquet", "b.parquet.tmp", "patient=*/d.csv"' in note.text
    [note] = opened(tmp_path, tmp_path / "b.parquet.tmp").notes
    assert "b.parquet.tmp" not in note.text
