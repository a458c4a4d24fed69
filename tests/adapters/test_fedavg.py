import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.adapters.lakes import pictures
from tests.samples import EXAMPLES

pytestmark = pytest.mark.extra


def stripe(number):
    image = np.zeros((28, 28), np.uint8)
    image[number % 10 :: 10] = 255
    return image


def test_a_quick_run_learns_and_plots(tmp_path):
    for split, rows in (("train", 10_000), ("test", 100)):
        table = pictures(10, stripe).select(["image", "id"]).rename_columns(["image", "label"])
        pq.write_table(table.take(np.arange(rows) % 10), tmp_path / f"{split}.parquet")
    words = [sys.executable, EXAMPLES / "fedavg.py", "--quick", "--data", tmp_path, "--out", tmp_path / "plot.png"]
    lines = [line.split() for line in subprocess.check_output(words, text=True).splitlines()[1:]]
    skew, accuracy = ({line[0]: float(line[at].rstrip("%")) for line in lines} for at in (-2, -1))
    assert skew["iid"] < 0.05 and min(skew["dirichlet"], skew["qp"]) > 0.7
    assert accuracy["iid"] > 80
    assert Image.open(tmp_path / "plot.png").format == "PNG"
