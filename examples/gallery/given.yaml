# Each device gets the rows that a file lists. The others are left out, and reported.
source: clinics.parquet
dest: ../lake/gallery/given
label: diagnosis
scheme: {kind: given, indices: three-devices.json}
