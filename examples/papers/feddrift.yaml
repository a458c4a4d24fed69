# FedDrift, with four concepts: 10 devices get 500 rows in each of 11 steps. Concept 0 is the truth, and concepts
# 1, 2 and 3 swap the labels 1 and 2, 3 and 4, and 5 and 6.
# Ours differs: this schedule of staggered drifts is our own, so paste the paper's to repeat it. Steps are stratified.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/feddrift
label: label
scheme: {kind: iid, devices: 10}
subsample: 55000
phases: 11
relabel:
  swap: [[1, 2], [3, 4], [5, 6]]
  schedule:
    - [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [1, 1, 0, 0, 0, 0, 0, 0, 0, 2]
    - [1, 1, 1, 0, 0, 0, 0, 0, 2, 2]
    - [1, 1, 1, 1, 0, 0, 0, 2, 2, 2]
    - [1, 1, 1, 1, 3, 3, 0, 2, 2, 2]
    - [2, 1, 1, 3, 3, 3, 3, 2, 2, 1]
    - [2, 2, 1, 3, 3, 3, 3, 2, 1, 1]
    - [2, 2, 3, 3, 0, 0, 3, 3, 1, 1]
    - [3, 2, 3, 0, 0, 0, 0, 3, 1, 3]
    - [3, 3, 3, 0, 0, 0, 0, 3, 3, 3]
