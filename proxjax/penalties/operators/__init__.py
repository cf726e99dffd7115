"""Numerical routines from which the proximal operators are built."""
