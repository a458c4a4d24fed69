"""The few columns that decide each row's place."""
