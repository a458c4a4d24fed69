import os
import sys
import traceback
from urllib.parse import parse_qs, urlsplit

import pytest

import noniid_lib
from noniid_lib.errors import RequestError
from noniid_lib.storage import bucket_client
from noniid_lib.storage.location import Location
from tests.samples import EXAMPLES
from tests.storage.s3 import FAULTS, KEY, SECRET


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(bucket_client, "PAUSES", (0, 0, 0))


def test_listing_and_removing_go_past_a_thousand_keys(s3):
    from moto.s3.models import s3_backends

    names = {f"device={number}" for number in range(1005)}
    for name in names:
        s3_backends["123456789012"]["aws"].put_object(s3.bucket.name, f"t/{name}/part", b"1")
    folder = s3.bucket / "t"
    assert {entry.location.parent.name for entry in folder.walk()} == set(folder.names()) == names
    folder.remove_tree()
    assert folder.walk() == []


@pytest.mark.parametrize("fault", FAULTS)
def test_passing_faults_are_retried(s3, fault):
    file, data = s3.bucket / "file", bytes(range(256)) * 100
    s3.fail_once(fault, "PUT", "/file")
    assert file.create(data, s3.bucket)
    s3.fail_once(fault, "GET", "/file")
    assert file.read() == data
    assert s3.faults == {fault: 2}


def test_a_lost_answer_doesnt_pass_off_a_rivals_file_as_ours(s3):
    file = s3.bucket / "file"
    file.write(b"theirs")
    s3.fail_once("lost answer", "PUT", "/file")
    assert not file.create(b"ours", s3.bucket)


def test_a_lasting_outage_is_an_os_error_and_never_an_empty_answer(s3):
    s3.choose = lambda method, path: "503"
    file = s3.bucket / "file"
    for use in (file.entry, file.names, file.walk, file.read, file.remove):
        with pytest.raises(OSError, match="S3 failed 4 times") as failure:
            use()
        assert not isinstance(failure.value, FileNotFoundError)


def test_wrong_credentials_fail_at_once_and_stay_out_of_the_traceback(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key := "AKIA" + "WRONG")
    with pytest.raises(RequestError, match=r"AccessDenied.*AWS_ACCESS_KEY_ID") as refusal:
        s3.bucket.names()
    shown = "".join(traceback.format_exception(refusal.value))
    assert key not in shown and SECRET not in shown
    assert len(s3.requests) == 1


def test_a_missing_bucket_fails_at_once(s3):
    with pytest.raises(RequestError, match='there is no bucket "absent"'):
        Location.parse("s3://absent/lake").names()
    assert len(s3.requests) == 1


def test_credentials_come_from_a_profile(s3, monkeypatch, tmp_path):
    (tmp_path / "keys").write_text(f"[work]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert s3.bucket.names() == []
    monkeypatch.setenv("AWS_PROFILE", "play")
    with pytest.raises(RequestError, match="ProfileNotFound"):
        s3.bucket.names()


def test_without_obstore_the_extra_is_named(s3, monkeypatch):
    bucket_client._client_for.cache_clear()
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(RequestError, match=r"noniid\[s3\]"):
        s3.bucket.names()


def test_a_missing_bucket_isnt_taken_for_a_missing_file(s3):
    file = Location.parse("s3://absent/file")
    for use in (file.entry, file.read, file.open, file.walk, lambda: file.write(b"1")):
        with pytest.raises(RequestError, match='there is no bucket "absent"'):
            use()


def test_a_profile_gives_the_endpoint_and_region_and_a_session_token(s3, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile work]\nregion=eu-north-1\nendpoint_url={os.environ['AWS_ENDPOINT_URL']}\n"
        f"aws_access_key_id={KEY}\naws_secret_access_key={SECRET}\naws_session_token=brief\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert bucket_client.options(s3.bucket.url)["aws_endpoint"] == s3.environment["AWS_ENDPOINT_URL"]
    seen = []
    s3.refusal = lambda request: seen.append(request.headers)
    s3.bucket.names()
    assert "/eu-north-1/" in seen[0]["Authorization"] and seen[0]["X-Amz-Security-Token"] == "brief"


@pytest.mark.parametrize("variable", ["AWS_REGION", "AWS_DEFAULT_REGION"])
def test_the_region_comes_from_either_variable(s3, monkeypatch, variable):
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.setenv(variable, "eu-west-2")
    assert s3.bucket.storage_options()["aws_region"] == "eu-west-2"


def test_a_bucket_in_another_region_is_found(s3):
    def elsewhere(request):
        if "/eu-west-3/" not in request.headers["Authorization"]:
            return 400, "AuthorizationHeaderMalformed", ("x-amz-bucket-region", "eu-west-3")
        return (403, "AccessDenied", ("x-amz-bucket-region", "eu-west-3")) if request.command == "HEAD" else None

    s3.refusal = elsewhere
    assert s3.bucket.names() == []


def test_without_credentials_no_metadata_service_is_asked_and_a_public_bucket_opens(s3, monkeypatch):
    (s3.bucket / "file").write(b"open")
    s3.calm()
    s3.public = True
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"):
        monkeypatch.setenv(name, os.environ["AWS_ENDPOINT_URL"])
    with pytest.raises(RequestError, match="AWS_SKIP_SIGNATURE=true"):
        s3.bucket.names()
    assert s3.requests == []
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert (s3.bucket / "file").read() == b"open"
    with pytest.raises(RequestError, match="AccessDenied"):
        (s3.bucket / "file").write(b"shut")


def test_folder_marks_are_not_files(s3):
    for key in ("t/", "t/full/", "t/bare.parquet/"):
        s3.ask("PUT", f"/{s3.bucket.name}/{key}", b"", {})
    (s3.bucket / "t/full/file").write(b"1")
    assert (s3.bucket / "t").sizes() == {"full/file": 1}
    assert sorted((s3.bucket / "t").names()) == ["bare.parquet", "full"]


def test_a_name_that_obstore_cant_list_is_refused_at_once(s3):
    s3.ask("PUT", f"/{s3.bucket.name}/t/a//b", b"1", {})
    with pytest.raises(RequestError, match="Rename that object"):
        (s3.bucket / "t").walk()


def test_a_late_listing_skips_the_earlier_names_on_the_server(s3):
    (s3.bucket / "log").names(after="5")
    assert [parse_qs(urlsplit(path).query)["start-after"] for _, path in s3.requests] == [["log/5"]]


@pytest.mark.parametrize("server", ["refuses", "ignores"])
def test_a_server_without_conditional_writes_is_refused_before_it_overwrites(s3, server):
    def old(request):
        if "If-None-Match" in request.headers and server == "refuses":
            return 501, "NotImplemented"
        del request.headers["If-None-Match"]
        return None

    s3.refusal = old
    (s3.bucket / "commit").write(b"theirs")
    with pytest.raises(RequestError, match="has no conditional writes"):
        (s3.bucket / "commit").create(b"ours", s3.bucket / "scratch")
    assert (s3.bucket.names(), (s3.bucket / "commit").read()) == (["commit"], b"theirs")


def test_a_run_needs_only_its_own_prefixes_and_no_equal_times(s3):
    """As on MinIO and Ceph, listings give finer times than a HEAD."""
    source, dest = s3.bucket / "team/source", s3.bucket / "team/lake"
    (source / "iris.parquet").write((EXAMPLES / "iris.parquet").read_bytes())

    def scoped(request):
        url = urlsplit(request.path)
        key = url.path.partition(f"/{s3.bucket.name}/")[2]
        asked = key or parse_qs(url.query).get("prefix", [""])[0]
        allowed = request.command == "POST" or asked.startswith(("team/source/", "team/lake/"))
        # Without the right to list the whole bucket, a missing object is "denied" too.
        hidden = key and request.command in ("GET", "HEAD") and s3.ask("HEAD", url.path, b"", {})[0] == 404
        return (403, "AccessDenied") if hidden or not allowed else None

    s3.refusal, s3.fine_times = scoped, True
    assert source.walk()[0].modified != (source / "iris.parquet").entry().modified
    noniid_lib.run(EXAMPLES / "iris.yaml", source=source.url, dest=dest.url)
    assert noniid_lib.open_shards(dest).pooled().num_rows == 150
    with pytest.raises(RequestError, match="AccessDenied"):
        (s3.bucket / "others/file").entry()


def test_a_file_that_may_be_listed_but_not_read_isnt_called_missing(s3):
    (file := s3.bucket / "t/file").write(b"1")
    s3.refusal = lambda request: None if "list-type" in request.path else (403, "AccessDenied")
    for use in (file.entry, file.read):
        with pytest.raises(RequestError, match="S3 refused"):
            use()


def test_a_refused_deletion_is_reported_at_once(s3):
    s3.refusal = lambda request: (200, "AccessDenied")
    with pytest.raises(RequestError, match="AccessDenied"):
        s3.bucket.remove_files(["key"])
    assert len(s3.requests) == 1
