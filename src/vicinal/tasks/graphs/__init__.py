"""Predict for whole graphs."""
