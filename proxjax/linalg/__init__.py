"""Design matrices, storage formats of iterates, and routines for symmetric matrices."""
