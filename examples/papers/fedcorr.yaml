# FedCorr, its IID setting: each of 100 devices is noisy with chance 0.6, at a rate from U(0.5, 1). A noisy row gets
# a label at random, which may be its true one.
# Ours differs: devices are stratified, and the true label stays beside label_observed.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/fedcorr
label: label
scheme: {kind: iid, devices: 100}
relabel: {noise: [0.5, 1], devices: 0.6, to: any}
