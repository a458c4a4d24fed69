"""What `noniid_lib` exports: the calls that users make, and the objects that they get back."""
