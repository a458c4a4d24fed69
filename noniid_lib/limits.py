"""Limits of size. Each is checked before the memory that it guards is taken."""

from noniid_lib.errors import RequestError

MAX_ROWS = 2**31 - 1
MAX_DEVICES = 2_000_000
MAX_VERTICAL_DEVICES = 10_000
MAX_CLASSES = 100_000
MAX_CELLS = 100_000_000
MAX_SPLITS = 16
MAX_FOLDS = 100
MAX_PHASES = 100
MAX_CLUSTERS = 10_000
MAX_WITHIN = 10_000
MAX_SWEEP = 1_000
MAX_RECIPE_BYTES = 8 * 2**20
MAX_RECIPE_VALUES = 500_000
MAX_RECIPE_DEPTH = 12


def check_cells(cells: int, way_out: str) -> None:
    """Refuse a plan with too many allowed device-class cells."""
    if cells > MAX_CELLS:
        raise RequestError(f"the plan has {cells:,} device-class cells, and the limit is {MAX_CELLS:,}. {way_out}")
