"""OUT/SPLIT/<device>.jsonl, with a JSON object for each row."""

import polars as pl

from noniid_lib.exports.draft import Draft


def write(draft: Draft) -> None:
    for split, device in draft.each_shard():
        path = draft.path(f"{split}/{'all' if device is None else device}.jsonl")
        pl.DataFrame(draft.table(device, split)).write_ndjson(path)
