# The largest case of Torra's paper: a device for each of the 252 ways to choose 5 of 10 classes.
# Make the source with `python examples/fashion_mnist.py`.
source: data/fashion-mnist/train.parquet
dest: lake/fashion-mnist
label: label
scheme: {kind: qp, classes_per_device: 5, copies: 1, target_shares: random}
