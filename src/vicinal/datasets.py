"""Public data sets, downloaded once and then read from a folder. Credit their authors; see docs/ecosystem.md."""

import os
import re
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from vicinal.data import GraphData, GraphSet, read_graphs, read_planetoid
from vicinal.errors import InputError, check_choice
from vicinal.storage import PathLike, atomic_write

PLANETOID_URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
_PLANETOID_PARTS = ("allx", "ally", "tx", "ty", "y", "graph", "test.index")


def planetoid(name: str, folder: PathLike | None = None, *, url: str = PLANETOID_URL) -> GraphData:
    """Cora, Citeseer or PubMed, with the columns ``label`` and ``split``.

    Files that ``folder`` lacks are downloaded into it. By default it is ``$VICINAL_DATA``, or ``~/.cache/vicinal``.
    """
    check_choice("name", name.lower(), ("cora", "citeseer", "pubmed"))
    with _Downloads(folder, "planetoid", url) as downloads:
        for part in _PLANETOID_PARTS:
            downloads.fetch(f"ind.{name.lower()}.{part}")
        return read_planetoid(downloads.folder, name)


def tu(name: str, folder: PathLike | None = None, *, url: str = TU_URL) -> GraphSet:
    """A collection of graphs such as ``"MUTAG"``, from ``folder/name`` or else ``folder/name.zip``."""
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise InputError(f"{name!r} is not the name of a TU collection")
    with _Downloads(folder, "tu", url) as downloads:
        unpacked = downloads.folder / name
        return read_graphs(unpacked if unpacked.is_dir() else downloads.fetch(f"{name}.zip"))


class _Downloads:
    """Files that turn out not to be readable are not kept, or they would be found again at every later try."""

    def __init__(self, folder: PathLike | None, kind: str, url: str) -> None:
        cache = Path(os.environ.get("VICINAL_DATA") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "vicinal")
        self.folder, self.url = (cache / kind if folder is None else Path(folder)).expanduser(), url.rstrip("/")
        self.fetched: list[Path] = []

    def fetch(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with urlopen(f"{self.url}/{name}", timeout=60) as response, atomic_write(path) as file:
                    shutil.copyfileobj(response, file)
                    if getattr(response, "length", None):
                        raise HTTPException("it was cut short")
            except (OSError, HTTPException) as error:
                raise InputError(f"cannot download {self.url}/{name} to {self.folder}: {error}") from error
            self.fetched.append(path)
        return path

    def __enter__(self) -> "_Downloads":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        for path in self.fetched if isinstance(error, InputError) else ():
            path.unlink(missing_ok=True)
