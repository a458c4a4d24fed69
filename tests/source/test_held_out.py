import re

import pytest
import yaml

from noniid_lib.errors import RequestError
from noniid_lib.source.converted import open_source
from tests.source.making import opened, whole, write


def files(root, names):
    """Each file has one row, which holds its name. A name that ends in a slash is a folder with one file."""
    for name in names.split():
        write(root / f"{name}{'part-0' * name.endswith('/')}.parquet", {"name": [name]})


def pasted(source):
    """The source that the refusal prints, opened."""
    with pytest.raises(RequestError, match="several splits") as refusal:
        opened(source)
    form = yaml.safe_load(re.search(r"source: \{.*\}", str(refusal.value))[0])["source"]
    return open_source({split: [paths] if isinstance(paths, str) else paths for split, paths in form.items()})


def assert_apart(source, train, held_out):
    names, cut = whole(source)["name"].to_pylist(), source.splits["train"]
    assert (sorted(names[:cut]), sorted(names[cut:])) == (sorted(train.split()), sorted(held_out.split()))


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("train.parquet/", "test.parquet/"),
        ("cifar10_train/", "cifar10_test/ cifar10_val/"),
        ("en/partial-train/ de/partial-train/", "en/partial-validation/"),
        ("train/", "test_matched/ test_mismatched/ test_hard/"),
        ("train-0 train-1", "dev-0 eval-0 holdout-0 held_out-0"),
        ("mnistTrain1", "mnistTest2"),
        ("TrainSet/", "TESTSET/"),
        ("mnisttrain", "mnisttest"),
        ("2020train", "2021test"),
        ("mnist_train", "usps_test"),
        ("train_speech", "dev_noise"),
        ("train-images", "t10k-images"),
        ("X_train y_train", "X_test y_test"),
        ("trainval", "test"),
        ("train_val", "test"),
        ("mnist", "mnist_test"),
        ("part-0 part-1 more/", "test-00000-of-00001-3fa9c1d27be04a56"),
        ("part-0", "extra/test/"),
        ("part-0", "test_hard"),
        ("a/train", "b/test"),
        ("eval/train", "eval/test"),
        ("train_blood_test", "test_blood_test"),
        ("a/train/blood_test a/train/xray", "a/test/blood_test"),
        ("train_test_split/train/", "train_test_split/test/"),
        ("data data_2", "data_test"),
        ("set=train/", "set=test/"),
        ("use=Train/", "use=Valid/"),
        ("data_split=a/", "data_split=test/"),
        ("is_test=false/", "is_test=true/"),
        ("isTrain=1/", "isTrain=0/"),
        ('a"[1]/train', 'a"[1]/test'),
    ],
)
@pytest.mark.parametrize("given", ["", "**/*.parquet"])
def test_held_out_files_are_refused_with_a_source_that_keeps_them_apart(tmp_path, train, held_out, given):
    files(tmp_path, f"{train} {held_out}")
    assert_apart(pasted(tmp_path / given), train, held_out)
    assert list(opened(*(path for path in tmp_path.rglob("*") if path.is_file())).splits) == ["train"]


@pytest.mark.parametrize(
    "names",
    [
        "bus_station train_station",
        "contest/ latest/",
        "contest/ constrain/ con/",
        "blood_test xray",
        "blood_test psych_eval xray",
        "train_station blood_test",
        "test_tube beaker",
        "train/ bus/ car/",
        "train/blood_test train/xray",
        "training interval values devices retrieval testimony",
        "dev/ prod/",
        "valid invalid",
        "status=valid/ status=expired/",
        "env=test/ env=live/",
        "label=train/ label=test/",
        "is_valid=true/ is_valid=false/",
        "test/a test/b",
    ],
)
def test_names_that_only_resemble_splits_are_one_dataset(tmp_path, names):
    files(tmp_path, names)
    assert opened(tmp_path).splits == {"train": len(names.split())}


def test_the_printed_source_reaches_no_more_than_the_glob_did(tmp_path):
    files(tmp_path, "train/x-0 train/x-1 train/y-0 test/x-0 test/y-0")
    assert_apart(pasted(tmp_path / "*/x-*"), "train/x-0 train/x-1", "test/x-0")


def test_the_printed_source_keeps_hive_columns(tmp_path):
    files(tmp_path, "site=a/train/ site=b/train/ site=b/test/")
    assert whole(pasted(tmp_path))["site"].to_pylist() == ["a", "b", "b"]


def test_the_printed_source_has_a_train_split_when_no_name_does(tmp_path):
    files(tmp_path, "val test")
    assert_apart(pasted(tmp_path), "val", "test")


@pytest.mark.parametrize(("link", "target"), [("more", "kept/test"), ("b.parquet", "kept/test/part-0.parquet")])
def test_a_link_does_not_hide_a_held_out_file(tmp_path, link, target):
    files(tmp_path, "all/a kept/test/")
    (tmp_path / "all" / link).symlink_to(tmp_path / target)
    assert_apart(pasted(tmp_path / "all"), "all/a", "kept/test/")


LOGS = {"Delta": "_delta_log/0.json", "Iceberg": "metadata/00001-ab.metadata.json", "Hudi": ".hoodie/hoodie.properties"}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("given", ["*/*/*/*/*.parquet", "**/*.parquet", "db/t*/2024", "db/t/2024/01", "in", "in/*"])
def test_a_table_is_refused_wherever_its_files_are_reached(tmp_path, kind, given):
    files(tmp_path, "db/t/2024/01/ db/plain/")
    write(tmp_path / "db/t" / LOGS[kind], {})
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.parquet").symlink_to(tmp_path / "db/t/2024/01/part-0.parquet")
    with pytest.raises(RequestError, match=f"{kind} table.*deleted rows"):
        opened(tmp_path / given)
    assert opened(tmp_path / "db/*/*.parquet").rows == 1


def test_a_table_whose_files_are_links_is_refused(tmp_path):
    files(tmp_path, "blobs/a t/_delta_log/checkpoint")
    (tmp_path / "t/a.parquet").symlink_to(tmp_path / "blobs/a.parquet")
    with pytest.raises(RequestError, match="Delta table"):
        opened(tmp_path / "t")


def test_a_glob_may_reach_only_one_split_of_one_version(tmp_path):
    for version in ("versions/1", "versions/2"):
        files(tmp_path / version, "train/device=0/ server/ assignment")
        (tmp_path / version / "manifest.json").write_text("{}")
    (tmp_path / "latest").symlink_to("versions/2")
    for given in ("versions/*/train", "latest/**/part-*.parquet", "latest/*.parquet", "**/part-*"):
        with pytest.raises(RequestError, match="published version"):
            opened(tmp_path / given)
    assert opened(tmp_path / "*/train").rows == opened(tmp_path / "latest/train/*/*.parquet").rows == 1


def test_tables_and_held_out_files_are_refused_on_s3(tmp_path, s3):
    files(tmp_path, "db/t/a/b/ db/t/_delta_log/0 d/m_train/ d/m_test/")
    for path in tmp_path.rglob("*.parquet"):
        (s3.bucket / str(path.relative_to(tmp_path))).write(path.read_bytes())
    for given in ("db/*/a/b/*.parquet", "db/t/a/b", "db"):
        with pytest.raises(RequestError, match="Delta table"):
            opened((s3.bucket / given).url)
    assert_apart(pasted((s3.bucket / "d/*/*.parquet").url), "d/m_train/", "d/m_test/")
