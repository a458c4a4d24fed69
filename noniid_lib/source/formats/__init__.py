"""Data that isn't Parquet files."""
