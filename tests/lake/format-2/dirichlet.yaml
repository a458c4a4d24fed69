source: second.parquet
dest: dirichlet
label: species
scheme: {kind: dirichlet, devices: 2, alpha: 1}
id_column: id
group_column: plot
holdout: {test: 0.2}
server_holdout: 10
folds: 2
