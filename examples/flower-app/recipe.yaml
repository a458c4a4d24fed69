# Make the source with `python examples/fashion_mnist.py`.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/flower
label: label
scheme: {kind: dirichlet, devices: 10, alpha: 0.5}
holdout: {test: 0.1}
server_holdout: 0.1
