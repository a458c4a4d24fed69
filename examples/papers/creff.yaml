# CReFF: class c of C keeps floor(N / C · 100^(-c / (C - 1))) rows, which Dir(0.5) shares among 20 devices.
# The server's test set stays balanced.
# Ours differs: the data is Fashion-MNIST, not CIFAR-10, and no device is left empty.
source: {train: ../data/fashion-mnist/train.parquet, test: ../data/fashion-mnist/test.parquet}
dest: ../lake/creff
label: label
server_holdout: test
subsample: {long_tail: 100}
scheme: {kind: dirichlet, devices: 20, alpha: 0.5}
