"""The splitting solver, for objectives with several non-smooth terms or with a linear operator inside one."""
