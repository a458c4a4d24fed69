"""Showing a partition: in the terminal, as figures and as a report."""
