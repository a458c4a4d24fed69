# SCAFFOLD, at 10% similarity: a tenth of each of 100 devices is IID, and the rest is sorted by label.
# Ours differs: the IID tenth is stratified, not drawn at random, and the data is not EMNIST.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/scaffold
label: label
scheme: {kind: sorted-blocks, devices: 100, blocks_per_device: 1, iid_share: 0.1}
