# PFLlib, "noniid - dir": each class shared by Dir(0.1) among those of 20 devices that are not yet full.
# A quarter of each device is for testing, and each has at least 40 rows, so that its test rows fill a batch of 10.
# Checked against dataset/generate_FashionMNIST.py and dataset/utils/dataset_utils.py in TsingZ0/PFLlib at b9565b0.
# Ours differs: a short device is repaired, not drawn again, the test rows are stratified, and the data's own
# test file is not pooled in.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/pfllib
label: label
scheme: {kind: dirichlet, devices: 20, alpha: 0.1, cap: true}
holdout: {test: 0.25}
min_rows: {train: 30, test: 10}
