"""Parquet files: their footers, and reading their rows."""
