"""Tables with a column for each sensor, and the graph among the sensors."""

from vicinal.data.signals.signal_data import SignalData, read_signals

__all__ = ["SignalData", "read_signals"]
