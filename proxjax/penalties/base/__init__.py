"""Base classes and parameter handling that the penalties share."""
