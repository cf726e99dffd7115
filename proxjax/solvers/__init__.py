"""The solvers: FISTA, the working-set method, paths and implicit derivatives."""
