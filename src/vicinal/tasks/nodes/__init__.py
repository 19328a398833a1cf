"""Predict a column of the node table."""
