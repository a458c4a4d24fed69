# TARGET: the classes are shuffled into 5 equal tasks, and each task is shared among 5 devices by Dir(0.5).
# Ours differs: min_rows holds for a device, not for each of its tasks, and the data is not CIFAR-100.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/target
label: label
scheme: {kind: dirichlet, devices: 5, alpha: 0.5}
phases: {count: 5, by: label}
