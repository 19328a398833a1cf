"""Signals on a graph of sensors: forecasts, faults and labels."""
