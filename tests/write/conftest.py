from tests.storage.s3 import anywhere, s3  # noqa: F401
