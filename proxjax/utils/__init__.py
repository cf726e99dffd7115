"""Utilities that do not depend on any optimization concept."""
