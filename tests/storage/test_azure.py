"""Azure's settings, as far as they need no server."""

import pytest

from noniid_lib.errors import RequestError
from noniid_lib.storage.azure import AzureContainer
from noniid_lib.storage.location import Location
from tests.storage.s3 import use_settings


def test_a_connection_string_gives_the_endpoint_and_the_key(monkeypatch):
    text = "DefaultEndpointsProtocol=https;AccountName=ours;AccountKey=a2V5cw==;EndpointSuffix=example.test"
    use_settings(monkeypatch, {"AZURE_STORAGE_CONNECTION_STRING": text})
    options = AzureContainer("az://data").options()
    assert options["azure_storage_endpoint"] == "https://ours.blob.example.test"
    assert options["azure_storage_access_key"] == "a2V5cw=="


def test_one_accounts_secret_isnt_used_for_another(monkeypatch):
    use_settings(monkeypatch, {"AZURE_STORAGE_ACCOUNT": "ours", "AZURE_STORAGE_SAS_TOKEN": "sig=hunter2"})
    assert "hunter2" in str(vars(AzureContainer("abfss://data@ours.dfs.core.windows.net")))
    assert "hunter2" not in str(vars(AzureContainer("abfss://data@theirs.dfs.core.windows.net")))


def test_a_container_without_an_account_is_refused(monkeypatch):
    use_settings(monkeypatch, {})
    with pytest.raises(RequestError, match="AZURE_STORAGE_ACCOUNT"):
        Location.parse("az://data/lake").names()
