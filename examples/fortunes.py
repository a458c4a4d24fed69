"""Convert the quotations of the `fortune` program to Parquet: about 15,000 texts, each with its file's name as topic.

Debian's fortunes package installs them.
"""

import argparse
from pathlib import Path

import polars as pl

FOLDER = Path("/usr/share/games/fortunes")


def read(folder: Path = FOLDER) -> pl.DataFrame:
    rows = [
        (" ".join(text.split()), index.stem)
        for index in sorted(folder.glob("*.dat"))
        for text in index.with_suffix("").read_text(encoding="utf-8").split("\n%\n")
        if text.strip()
    ]
    return pl.DataFrame(rows, ["text", "topic"], orient="row")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="The folder of the fortune files.")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data" / "fortunes.parquet")
    arguments = parser.parse_args()
    if not any(arguments.folder.glob("*.dat")):
        parser.error(f"no fortune files in {arguments.folder}; install fortunes, or give --folder")
    read(arguments.folder).write_parquet(arguments.out, mkdir=True)
    print(f"Wrote {arguments.out}")
