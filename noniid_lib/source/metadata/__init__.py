"""One schema for tables that differ, with other libraries' records of it kept true."""
