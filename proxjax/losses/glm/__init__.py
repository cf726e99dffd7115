"""Regression losses: a design matrix combined with a family."""
