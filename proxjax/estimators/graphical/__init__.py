"""Estimators of sparse precision matrices. One problem serves them all: the graphical lasso is that of one group."""
