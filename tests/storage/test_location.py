import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib.errors import RequestError
from noniid_lib.storage.location import Location, with_slashes


@pytest.mark.parametrize(
    ("text", "url"), [("s3://bucket/a/b/", "s3://bucket/a/b"), ("S3://bucket", "s3://bucket"), ("/a/./b/../c/", "/a/c")]
)
def test_locations_have_one_spelling(text, url):
    assert Location.parse(text).url == (url if "://" in url else Path.cwd().drive + url)


@pytest.mark.parametrize(
    ("path", "spelt"),
    [
        (r"c:\data\iris", "C:/data/iris"),
        ("C:\\", "C:/"),
        ("C:", "C:/"),
        ("\\\\server\\share\\", "//server/share"),
        (r"\\?\C:\data", "C:/data"),
        (r"\\?\UNC\server\share\data", "//server/share/data"),
    ],
)
def test_windows_paths_have_one_spelling(path, spelt):
    assert with_slashes(path) == spelt
    if os.name == "nt" and path != "C:":
        assert Location.parse(path).url == spelt
        assert (Location.parse(path) / "a").parent == Location.parse(path)


def test_a_root_holds_files_like_any_folder():
    root = Location.parse("/")
    assert root / "a" == Location.parse("/a")
    assert (root / "a").parent == root.parent == root


@pytest.mark.parametrize(
    "text",
    [
        "s3://key:hunter2@bucket/a",
        "s3://key:hun/hunter2@bucket/a",
        "s3://hunter2@bucket",
        "s3://bucket/a?X-Amz-Signature=hunter2",
        "https://key:hunter2@host/a",
        "key:hunter2@s3://bucket",
        "simplecache::s3://bucket/hunter2",
        "s3://bucket/../hunter2",
        "s3://bucket//hunter2",
        "s3:///hunter2",
        Path("s3://key:hunter2@bucket/a"),
        "az://container/a?sv=1&sig=hunter2",
        "az://hunter2@container",
        "abfss://container:hunter2@account.dfs.core.windows.net/a",
        "abfss://container@hunter2.example/a",
        Path("abfss://container@account.dfs.core.windows.net/hunter2"),
        "hunter2\0",
        "",
    ],
)
def test_bad_urls_are_refused_without_being_repeated(text):
    with pytest.raises(RequestError) as refusal:
        Location.parse(text)
    assert "hunter2" not in str(refusal.value)


def test_listings_hold_a_folders_own_files_only(anywhere):
    for path in ("t/a.parquet", "t/k=1/b.parquet", "t/k=1/c.txt", "t2/d.parquet"):
        (anywhere / path).write(b"123")
    folder = anywhere / "t"
    assert folder.sizes() == {"a.parquet": 3, "k=1/b.parquet": 3, "k=1/c.txt": 3}
    assert folder.walk() == [(folder / path).entry() for path in sorted(folder.sizes())]
    assert sorted(folder.names()) == ["a.parquet", "k=1"]
    assert (folder / "*").glob() == [folder / "a.parquet", folder / "k=1"]
    assert (folder / "**/*.parquet").glob() == [folder / "a.parquet", folder / "k=1/b.parquet"]
    assert folder.entry() is None
    missing = anywhere / "missing"
    assert (missing.entry(), missing.walk(), missing.names(), missing.glob()) == (None, [], [], [])
    for use in (missing.read, missing.open):
        with pytest.raises(FileNotFoundError):
            use()


def test_names_start_after_a_name(anywhere):
    for path in ("08.json", "09/a", "09.json", "10.json", "11/a", "11/b"):
        (anywhere / path).write(b"1")
    assert sorted(anywhere.names(after="09")) == ["09.json", "10.json", "11"]
    assert sorted(anywhere.names(after="09.json")) == ["10.json", "11"]
    assert anywhere.names(after="11") == (anywhere / "missing").names(after="0") == []


def test_an_empty_file_is_a_file(anywhere):
    (anywhere / "empty").write(b"")
    assert (anywhere.sizes(), (anywhere / "empty").read()) == ({"empty": 0}, b"")


def test_rewriting_a_file_replaces_it_and_changes_its_stamp(anywhere):
    file = anywhere / "file"
    file.write(b"longer")
    file.write(pa.py_buffer(b"one"))
    before = file.entry()
    assert file.read() == b"one"
    file.replace(b"two", anywhere / "scratch")
    assert file.read() == b"two"
    assert file.entry().stamp != before.stamp


def test_parquet_is_read_at_random(anywhere):
    table, sink = pa.table({"x": range(50_000)}), pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=10_000)
    (anywhere / "file").write(sink.getvalue(), to_keep=True)
    with (anywhere / "file").open() as file:
        assert pq.ParquetFile(file).read_row_group(1) == table.slice(10_000, 10_000)
        file.seek(file.size() - 4)
        assert file.read_buffer(100).to_pybytes() == b"PAR1"


def test_only_the_first_create_succeeds(anywhere):
    file, scratch = anywhere / "commits/1.json", anywhere / "scratch"
    assert [file.create(data, scratch) for data in (b"first", b"second")] == [True, False]
    assert file.read() == b"first"


def test_removing_takes_names_literally_and_spares_the_rest(anywhere):
    odd = "a/[1]" if os.name == "nt" else "a/[1]*"
    for path in (odd, "b/1", "b/2"):
        (anywhere / path).write(b"")
    anywhere.remove_files([odd, "b/1", "b/[12]", "never there"])
    assert list(anywhere.sizes()) == ["b/2"]
    for _ in range(2):
        (anywhere / "b").remove_tree()
    assert anywhere.sizes() == {}
    assert not anywhere.is_local or anywhere.names() == []  # some servers go on listing a folder that is empty


def test_sizes_follow_no_link(tmp_path):
    os.symlink(tmp_path, tmp_path / "loop")
    assert Location(str(tmp_path)).sizes() == {"loop": -1}
