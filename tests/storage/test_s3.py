import sys
import traceback

import pytest

from noniid_lib.errors import RequestError
from noniid_lib.storage import bucket_client
from noniid_lib.storage.location import Location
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
