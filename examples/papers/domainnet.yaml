# DomainNet, as FL-bench splits it: each of six domains is cut into equal devices.
# Ours differs: six topics of examples/fortunes.py stand in for the domains. For DomainNet's own images, name its
# column of domains in `within`, and add `label`, by which each domain's devices are then stratified.
source: ../data/fortunes.parquet
dest: ../lake/domainnet
where: topic IN ('computers', 'law', 'literature', 'politics', 'science', 'work')
within: topic
scheme: {kind: iid, devices: 5}
