import numpy as np
import polars as pl

from noniid_lib import partition
from tests.samples import DIRICHLET

TOPICS = [["goal", "match", "team", "coach"], ["stock", "bank", "price", "trade"], ["cell", "gene", "virus", "lab"]]
KINDS = {
    "skew_by": {"skew_by": ["topic", "site"]},
    "clusters": {"skew_by": {"clusters": 5, "of": "x"}},
    "text": {"skew_by": {"clusters": 3, "of": "text"}, "label": None},
    "lists": {"label": "tags"},
    "within": {"within": "site"},
    "subsample": {"subsample": {"rows": 0.8, "long_tail": 4}},
    "iid_share": {"scheme": {**DIRICHLET, "iid_share": 0.3}},
    "phases": {"phases": 3},
    "tasks": {"phases": {"count": 2, "by": "label"}},
    "timed phases": {"phases": 3, "time_column": "t", "holdout": None, "server_holdout": None},
    "relabel": {"relabel": {"noise": [0.1, 0.5], "devices": 0.7, "swap": [[1, 2]]}},
    "owners": {"scheme": {"kind": "owner", "column": "topic"}, "holdout_devices": None, "phases": 2},
    "all": {"skew_by": "topic", "within": "site", "subsample": 0.7, "phases": 2, "relabel": 0.2},
}


def table(rows=1800, first_id=0):
    """A row's values follow from its id alone, so a longer table begins with a shorter one."""
    ids = np.arange(first_id, first_id + rows)
    a, b, c, d = ((np.sin(ids * step) * 1e4 % 1) for step in (12.9898, 78.233, 37.719, 4.581))
    topic = (b * 3).astype(int)
    return pl.DataFrame(
        {
            "id": ids,
            "y": (a * 5).astype(int),
            "topic": topic,
            "x": topic * 10 + c,
            "t": ids + 40 * d,
            "patient": ids // 3,
            "site": np.array(["east", "north", "west"])[ids // 3 % 3],
            "text": [
                " ".join(TOPICS[k][(int(n * 4) + i) % 4] for i in range(3)) for k, n in zip(topic, c, strict=True)
            ],
            "tags": [
                [tag for tag, on in zip("abc", row, strict=True) if on] for row in np.c_[a < 0.7, c < 0.3, d < 0.1]
            ],
        }
    )


def split(frame, label="y", scheme=DIRICHLET, **keys):
    """The partition, and the frame with each row's place and added columns."""
    found = partition(frame, label, scheme=scheme, **keys)
    added = pl.DataFrame(found.added) if found.added.num_columns else []
    return found, frame.with_columns(*added, device=found.device, split=found.split)


def notes(found):
    return " ".join(note.text for note in found.summary.notes)
