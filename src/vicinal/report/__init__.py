"""Plots, drawn from plain result records."""
