"""Whole jobs on real servers, and Azure's settings."""

import json
import os
import subprocess
import sys
import traceback

import pyarrow as pa
import pytest

import noniid_lib
from noniid_lib.errors import RequestError
from noniid_lib.storage.location import Location
from noniid_lib.threads import in_threads
from tests.samples import EXAMPLES
from tests.storage.s3 import use_settings
from tests.storage.servers import ACCOUNT, ACCOUNT_KEY, new_container, sas_token

pytestmark = pytest.mark.extra


@pytest.fixture(params=["seaweedfs", "azurite"])
def folder(request):
    return request.getfixturevalue(request.param)


def noniid(*words):
    code = "import sys; from noniid_lib.cli.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, *map(str, words)], check=True, timeout=120)


def test_a_lake_is_published_from_a_folder_verified_and_pruned(folder, tmp_path):
    (folder / "source/iris.parquet").write((EXAMPLES / "iris.parquet").read_bytes())
    places = {"source": (folder / "source").url, "dest": (folder / "lake").url}
    first, second = (noniid_lib.run(EXAMPLES / "iris.yaml", seed=seed, **places) for seed in (1, 2))
    local = noniid_lib.run(EXAMPLES / "iris.yaml", seed=2, dest=str(tmp_path))
    assert noniid_lib.open_shards(folder / "lake").pooled() == noniid_lib.open_shards(local).pooled()
    noniid("prune", folder / "lake", "--keep", 1)
    noniid("verify", folder / "lake")
    assert first.location.walk() == [] != second.location.walk()


def test_one_of_many_racing_creates_wins(folder):
    def attempt(writer):
        return (folder / f"commits/{writer // 8}").create(b"%d" % writer, folder / "scratch")

    winners = [writer for writer, won in enumerate(in_threads(attempt, range(160), 8)) if won]
    assert winners == [int((folder / f"commits/{race}").read()) for race in range(20)]


def test_a_large_file_goes_up_in_parts(folder):
    (folder / "large").write(data := os.urandom(20 * 2**20))
    assert (folder / "large").read() == data
    assert folder.walk()[0].is_current()


def test_many_files_are_listed_and_removed(folder):
    names = [f"{number:04}" for number in range(300)]
    list(in_threads(lambda name: (folder / name).write(b"1"), names, 8))
    assert sorted(folder.names(after="0289")) == names[290:]
    folder.remove_tree()
    assert folder.walk() == []


def test_a_missing_bucket_is_named(folder):
    file = Location.parse(folder.url.partition("://")[0] + "://absent/file")
    for use in (file.entry, file.read, file.names):
        with pytest.raises(RequestError, match=r'there is no (bucket|container) "absent"'):
            use()


def test_deltalake_takes_the_storage_options(folder):
    import deltalake

    table, rows = folder / "table", pa.table({"x": [1, 2]})
    deltalake.write_deltalake(table.url, rows, storage_options=table.storage_options())
    assert deltalake.DeltaTable(table.url, storage_options=table.storage_options()).count() == 2
    assert "_delta_log" in table.names()


@pytest.mark.parametrize(
    "settings",
    [
        {"AZURE_STORAGE_ACCOUNT": ACCOUNT, "AZURE_STORAGE_KEY": ACCOUNT_KEY},
        {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY},
        {"AZURE_STORAGE_ACCOUNT": ACCOUNT, "AZURE_STORAGE_SAS_TOKEN": f"?{sas_token()}"},
    ],
    ids=["key", "obstore's names", "signature"],
)
def test_azure_takes_its_usual_settings_and_both_kinds_of_url(azurite_endpoint, monkeypatch, settings):
    use_settings(monkeypatch, {"AZURE_STORAGE_ENDPOINT": azurite_endpoint, **settings})
    short = new_container(azurite_endpoint)
    long = Location.parse(f"abfss://{short.name}@{ACCOUNT}.dfs.core.windows.net")
    assert (long / "a/file").create(b"1", long)
    assert (short / "a/file").read() == b"1"
    if "AZURE_STORAGE_SAS_TOKEN" not in settings:  # Azurite takes no batch of deletions with a signature
        (short / "a").remove_tree()
        assert long.walk() == []


def test_a_public_container_is_read_without_credentials(azurite, azurite_endpoint, monkeypatch):
    public = new_container(azurite_endpoint, **{"x-ms-blob-public-access": "container"})
    (public / "file").write(b"open")
    settings = {"AZURE_STORAGE_ENDPOINT": azurite_endpoint, "AZURE_STORAGE_ACCOUNT": ACCOUNT}
    use_settings(monkeypatch, {"AZURE_SKIP_SIGNATURE": "true", **settings})
    assert (public.names(), (public / "file").read()) == (["file"], b"open")


@pytest.mark.parametrize(
    ("variable", "wrong"),
    [("AZURE_STORAGE_KEY", "hunter22"), ("AZURE_STORAGE_KEY", "hunter2!"), ("AZURE_STORAGE_SAS_TOKEN", "sig=hunter2")],
)
def test_wrong_azure_secrets_are_refused_and_not_repeated(azurite, azurite_endpoint, monkeypatch, variable, wrong):
    settings = {"AZURE_STORAGE_ENDPOINT": azurite_endpoint, "AZURE_STORAGE_ACCOUNT": ACCOUNT}
    use_settings(monkeypatch, {variable: wrong, **settings})
    with pytest.raises(RequestError, match="AZURE_STORAGE_KEY") as refusal:
        (azurite / "file").read()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_the_token_of_az_login_is_sent(s3, monkeypatch, tmp_path):
    """Azurite takes tokens only over TLS, so the S3 proxy stands in, and is shown the header."""
    answer = json.dumps({"accessToken": "Credential=AKIAWRITER/token", "expires_on": 4102444800})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{answer}'\n")
    (tmp_path / "az").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    settings = {"AZURE_STORAGE_ENDPOINT": s3.environment["AWS_ENDPOINT_URL"], "AZURE_STORAGE_ACCOUNT": ACCOUNT}
    use_settings(monkeypatch, {"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential", **settings})
    seen = []
    s3.refusal = lambda request: seen.append(request.headers["Authorization"]) or (404, "BlobNotFound")
    with pytest.raises(FileNotFoundError):
        Location.parse("az://container/file").read()
    assert seen == ["Bearer Credential=AKIAWRITER/token"]


def test_a_managed_identity_isnt_asked_for_where_the_metadata_service_is_off(s3, monkeypatch, tmp_path):
    here = s3.environment["AWS_ENDPOINT_URL"]
    settings = {"AZURE_STORAGE_ENDPOINT": here, "AZURE_STORAGE_ACCOUNT": ACCOUNT, "PATH": str(tmp_path)}
    use_settings(monkeypatch, {"AZURE_POD_IDENTITY_AUTHORITY_HOST": here, "HOME": str(tmp_path), **settings})
    with pytest.raises(RequestError, match="az login"):
        Location.parse("az://container").names()
    assert s3.requests == []
