source: second.parquet
dest: owner
scheme: {kind: owner, column: site}
id_column: id
