"""A Flower app that trains a small image classifier on the shards of a noniid lake."""
