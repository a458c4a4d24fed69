"""Decimals of files that differ in scale."""

from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from noniid_lib.errors import RequestError
from tests.source.making import write
from tests.write.readers import in_duckdb, shards


def priced(folder, whole):
    for name, value, scale in (("a", Decimal(whole), 0), ("b", Decimal("0.1"), 10)):
        kind = pa.decimal128(38, scale)
        columns = {"n": range(4), "price": pa.array([value] * 4, kind), "all": pa.array([[value]] * 4, pa.list_(kind))}
        write(folder / f"{name}.parquet", columns)
    return folder


def test_joined_decimals_keep_to_38_digits(tmp_path):
    files = shards(priced(tmp_path / "in", 10**27))
    assert in_duckdb(*files)[0] == ["BIGINT", "DECIMAL(38,10)", "DECIMAL(38,10)[]"]
    assert set(pl.read_parquet(files)["price"]) == {Decimal(10**27), Decimal("0.1")}


def test_a_value_that_needs_more_digits_is_refused_unless_it_is_left_out(tmp_path):
    source = priced(tmp_path / "in", 10**28)
    for name in ("price", "all"):
        with pytest.raises(RequestError, match=f'"{name}" of .*a.parquet.* don\'t fit'):
            shards(source, columns=[name])
    assert len(in_duckdb(*shards(source, columns=["n"]))[1]) == 8
