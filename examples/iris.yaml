# The example of section 2.4 of Torra's paper: six devices of 45, 30, 30, 15, 15 and 15 rows.
source: iris.parquet
dest: lake/iris
label: species
scheme:
  kind: qp
  classes_per_device: 2
  copies: 2
  sizes: [3, 2, 2, 1, 1, 1]
  target_shares: random
  solver: cvxopt
