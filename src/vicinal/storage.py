"""Atomic writes, and the container that model files are stored in.

A container is one safetensors file. Its only metadata key holds sorted JSON, which refers to the tensors by name.
Reading one builds nothing but plain values and the dataclasses marked with :func:`storable`.
"""

import dataclasses
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from vicinal.errors import InputError, ModelFileError

FORMAT_VERSION = 1
_KEY = "vicinal"

PathLike: TypeAlias = str | os.PathLike[str]
Class = TypeVar("Class", bound=type)
_STORABLE: dict[str, type] = {}


def check_writable(path: PathLike) -> None:
    """Fail now rather than after the work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """A new file that is on the disk once the block ends."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that replaces ``path`` once it is complete. On any failure, what was there stays."""
    check_writable(path)
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:64]}.{secrets.token_hex(4)}.tmp")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            with Path(path).open("wb") as stream:
                yield stream
            return
        with synced(draft) as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
        draft.replace(final)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if draft.exists():
            draft.unlink()


def storable(kind: str) -> Callable[[Class], Class]:
    """Let a dataclass be saved. ``kind`` and the field names are part of the file format."""

    def register(cls: Class) -> Class:
        _STORABLE[kind] = cls
        return cls

    return register


def save(path: PathLike, content: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    tree = _flatten(content, "", arrays)
    header = {"format": FORMAT_VERSION, "content": tree, "sha256": _digest(tree, arrays)}
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, {_KEY: json.dumps(header, sort_keys=True)}))


def read(path: PathLike) -> bytes:
    if not Path(path).is_file():
        raise ModelFileError(f"{path}: no such model file")
    try:
        with safetensors.safe_open(path, "numpy"):  # which refuses a large file of another kind without reading it
            return Path(path).read_bytes()
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error}") from error
    except safetensors.SafetensorError as error:
        raise ModelFileError(f"{path} is not a vicinal model file, or it is cut short") from error


def load(path: PathLike) -> Any:
    return loads(read(path), path)


def loads(content: bytes, path: PathLike) -> Any:
    try:
        arrays = {name: array.copy() for name, array in safetensors.numpy.load(content).items()}
        header = json.loads(json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"][_KEY])
        version = header["format"]
        if version <= FORMAT_VERSION and header["sha256"] == _digest(header["content"], arrays):
            return _rebuild(header["content"], arrays)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a vicinal model file, or it is cut short") from error
    if version > FORMAT_VERSION:
        raise ModelFileError(f"{path} has format {version}, from a later release of vicinal; upgrade to open it")
    raise ModelFileError(f"{path} is damaged: its content does not match its checksum")


def _flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Plain JSON, in which every object has one key that says what it stands for."""
    if isinstance(value, np.ndarray):
        arrays[name[1:]] = np.array(value, order="C")
        return {"array": name[1:]}
    if isinstance(value, list | tuple):
        return [_flatten(item, f"{name}/{at}", arrays) for at, item in enumerate(value)]
    if isinstance(value, dict):
        return {"map": [[key, _flatten(item, f"{name}/{key}", arrays)] for key, item in value.items()]}
    if dataclasses.is_dataclass(value):
        kind = next(kind for kind, cls in _STORABLE.items() if cls is type(value))
        names = [field.name for field in dataclasses.fields(value)]
        return {kind: {key: _flatten(getattr(value, key), f"{name}/{key}", arrays) for key in names}}
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(tree, list):
        return [_rebuild(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, body),) = tree.items()
    if kind == "array":
        return arrays[body]
    if kind == "map":
        return {key: _rebuild(item, arrays) for key, item in body}
    return _STORABLE[kind](**{key: _rebuild(item, arrays) for key, item in body.items()})


def _digest(tree: Any, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
