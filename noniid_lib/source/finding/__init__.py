"""Which files a path, folder or glob means, and which must not be read as one table."""
