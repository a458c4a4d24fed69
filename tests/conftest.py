import os

import pytest
from hypothesis import settings

# Prefect, Flower, Hugging Face and S3 clients all call home unless told otherwise before their import.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    FLWR_TELEMETRY_ENABLED="0",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_OFFLINE="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

if os.name == "nt":
    # Windows makes symbolic links only with a privilege, and Wine only pretends to.
    @pytest.fixture(autouse=True)
    def no_symbolic_links(monkeypatch, tmp_path):  # tmp_path comes first, since it tries to make one
        monkeypatch.setattr(os, "symlink", lambda *_, **__: pytest.skip("it needs a symbolic link"))
