"""The files of a store, written whole or not at all, and checked when opened."""

import json
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.graph.pattern import check_size
from vicinal.jit import kernel
from vicinal.storage import atomic_write

FORMAT_VERSION = 1
MANIFEST, NODES = "vicinal-store.json", "nodes.parquet"
ARRAYS = {"indptr": "<i8", "indices": "<i4", "weights": "<f8"}  # each is NAME.bin, with no header
_AT_ONCE = 1 << 22


def check_replaceable(folder: Path) -> None:
    """Only an earlier store is ever replaced, and only if nothing else has been put in it."""
    ours = {MANIFEST, NODES, *(f"{name}.bin" for name in ARRAYS)}
    if folder.exists() and not (
        folder.is_dir()
        and (names := {each.name for each in folder.iterdir()}) <= ours
        and (MANIFEST in names or not names)
    ):
        raise InputError(f"cannot write {folder}: it exists, and holds more than a store")
    if not folder.resolve().parent.is_dir():
        raise InputError(f"cannot write {folder}: there is no folder {folder.parent}")


@contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """A folder that takes that name once it is complete. It lies in a hidden one, which is there for work files."""
    check_replaceable(folder)
    final = folder.resolve()
    work = final.with_name(f".{final.name[:64]}.{secrets.token_hex(4)}.tmp")
    try:
        (work / "store").mkdir(parents=True)
        yield work / "store"
        check_replaceable(folder)
        if final.exists():
            final.rename(work / "earlier")
        try:
            (work / "store").rename(final)
        except BaseException:
            if (work / "earlier").exists() and not final.exists():
                (work / "earlier").rename(final)
            raise
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _checksum(path: Path) -> list[int]:
    checksum = 0
    with path.open("rb") as file:
        while content := file.read(_AT_ONCE):
            checksum = zlib.crc32(content, checksum)
        return [file.tell(), checksum]


def seal(folder: Path, facts: dict[str, Any]) -> None:
    content = {**facts, "files": {path.name: _checksum(path) for path in sorted(folder.iterdir())}}
    with atomic_write(folder / MANIFEST) as file:
        file.write(
            json.dumps(
                {"format": FORMAT_VERSION, "content": content, "crc32": _digest(content)}, indent=1, sort_keys=True
            ).encode()
        )


def _digest(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def open_files(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The manifest's facts and the mapped arrays. Kernels trust the arrays, so every element is checked."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a store: it has no {MANIFEST}. vicinal prepare makes one")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {manifest['format']}, from a later release of vicinal; upgrade to open it"
            )
        facts = manifest["content"]
        if manifest["crc32"] != _digest(facts):
            raise ValueError(f"{MANIFEST} does not match its checksum")
        names = [name for name in ARRAYS if name != "weights" or f"{name}.bin" in facts["files"]]
        for name in (NODES, *(f"{name}.bin" for name in names)):
            if _checksum(folder / name) != facts["files"][name]:
                raise ValueError(f"{name} is cut short or does not match its checksum")
        arrays = {name: _mapped(folder / f"{name}.bin", ARRAYS[name]) for name in names}
        _check_graph(**arrays)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"the store {folder} is damaged: {error}") from error
    return facts, arrays


def _mapped(path: Path, dtype: str) -> np.ndarray:
    """Copy-on-write, as PyTorch takes no read-only array. Nothing is ever written."""
    return np.asarray(np.memmap(path, dtype, "c")) if path.stat().st_size else np.empty(0, dtype)


def _check_graph(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None = None) -> None:
    check_size(len(indptr), len(indices))
    if len(indptr) < 2 or indptr[0] != 0 or indptr[-1] != len(indices) or not _is_sound(indptr, indices):
        raise ValueError("its edges make no graph")
    if weights is not None and (
        len(weights) != len(indices) or not np.isfinite([weights.min(initial=0), weights.max(initial=0)]).all()
    ):
        raise ValueError("its weights do not fit its edges")


@kernel
def _is_sound(indptr: Any, indices: Any) -> bool:
    for row in range(len(indptr) - 1):
        if not indptr[row] <= indptr[row + 1] <= len(indices):
            return False
        before, is_sound = -1, True
        for entry in range(indptr[row], indptr[row + 1]):
            is_sound &= before < indices[entry]
            before = indices[entry]
        if not is_sound or before >= len(indptr) - 1:
            return False
    return True
