"""Reading orders from the files that people have."""
