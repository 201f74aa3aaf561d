"""Reproduces the shipped model. Not installed; the only code that needs torch."""
