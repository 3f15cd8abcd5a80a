"""Every module in this package is loaded for its scenarios."""
