"""The errors vicinal raises on purpose, and helpers that word them."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral
from typing import Any


class VicinalError(Exception):
    """Something the user can put right. The command line prints the message and exits with status 2."""


class InputError(VicinalError, ValueError):
    """A table, graph, tensor or option is wrong."""


class NegativeWeightError(InputError):
    """An edge weighs less than zero where a degree is needed."""


class ModelFileError(InputError):
    """A file is not a model that this release can open."""


class NotFittedError(VicinalError, ValueError, AttributeError):
    """An estimator was used before ``fit``."""


class TeamError(VicinalError, RuntimeError):
    """Another process of a distributed run has gone."""


class MissingExtraError(VicinalError, ImportError):
    """An optional dependency is not installed."""


def require_extra(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs an optional package: pip install {module}")


def listing(names: Collection[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(name) for name, _ in zip(names, range(most), strict=False))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, list(known), n=1))


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise InputError(f"{option} must be one of {listing(choices, most=40)}, not {value!r}")


def check_range(keyword: str, value: Any, kind: type, least: float, most: float) -> None:
    """``kind`` is ``Integral`` or ``Real``."""
    if not isinstance(value, kind) or not least <= value <= most:  # type: ignore[operator]
        sort = "a whole number" if kind is Integral else "a number"
        span = f"of {least:g} or more" if most > 1e9 else f"from {least:g} to {most:g}"
        raise InputError(f"--{keyword.replace('_', '-')} must be {sort} {span}, not {value!r}")
