"""Smooth losses."""
