# FedNLP: k-means on the texts makes classes, and 100 equal devices each draw a mix of them from Dir(alpha · prior).
# Ours differs: the vectors are TF-IDF, not sentence embeddings; name a column of those in `of` to use them. Mixes
# are scaled to the clusters' sizes, so that every row is used once. examples/fortunes.py writes the data.
source: ../data/fortunes.parquet
dest: ../lake/fednlp
skew_by: {clusters: 30, of: text}
scheme: {kind: dirichlet-mix, devices: 100, alpha: 1, concentration: prior}
