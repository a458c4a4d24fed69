"""From a partition into other libraries, none of which is imported until it is used."""
