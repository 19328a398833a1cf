"""A graph on disk, for data that does not fit in memory."""

from vicinal.data.store.preparing import prepare
from vicinal.data.store.store import Store, open_store

__all__ = ["Store", "open_store", "prepare"]
