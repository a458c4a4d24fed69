"""OUT/site-<n>.npy from 1, each a site's positions in the train set, as NVFlare's CIFAR-10 example reads them."""

import numpy as np

from noniid_lib.exports.clients import choose_clients, each_client
from noniid_lib.exports.draft import Draft
from noniid_lib.exports.positions import CIFAR10, check_order, refuse_relabelled
from noniid_lib.places import TRAIN


def write(draft: Draft) -> None:
    refuse_relabelled(draft, "NVFlare's example", "export as flower or jsonl, which hold the rows themselves")
    devices, manifest = choose_clients(draft, "NVFlare's example", [TRAIN], []), draft.manifest
    if manifest.source_rows[TRAIN] == CIFAR10.train_rows and len(manifest.classes) == CIFAR10.classes:
        check_order(draft, CIFAR10, False, "for a loader of your own, export as indices")
    else:
        draft.note(
            "NVFlare's example looks these positions up in torchvision's CIFAR10. Have it load the train source "
            "instead, in the same order."
        )
    for _, client, device in each_client(draft, devices, [TRAIN]):
        np.save(draft.path(f"site-{client + 1}.npy"), draft.shards.indices(device, TRAIN).astype(np.int64))
    draft.last.append("site-1.npy")
