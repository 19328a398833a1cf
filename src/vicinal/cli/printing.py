"""Scores and facts as text."""

import json
from statistics import fmean, stdev
from typing import Any


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))


def print_scores(scores: dict[str, Any]) -> None:
    """A row for each metric: the model on each part with its interval, then the baselines."""
    parts = {name: scores[name] for name in ("val", "test") if name in scores}
    if not parts:
        print("No rows were held out, so there is no score.")
        return
    baselines = scores.get("baselines", {})
    rows = [["", *(f"{name} (95% interval)" for name in parts), *(name.replace("_", " ") for name in baselines)]]
    for metric in dict.fromkeys(metric for part in parts.values() for metric in part):
        own = (
            "{value:#.4g} ({low:#.3g} to {high:#.3g})".format(**p[metric]) if metric in p else ""
            for p in parts.values()
        )
        others = (f"{each[metric]['value']:#.4g}" if metric in each else "" for each in baselines.values())
        rows.append([metric, *own, *others])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    for metric, values in scores.get("folds", {}).items():
        if len(known := [value for value in values if value is not None]) > 1:
            print(f"{metric} over {len(known)} folds: mean {fmean(known):#.4g}, standard deviation {stdev(known):#.3g}")
    if "verdict" in scores:
        print(scores["verdict"])


def print_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        label = name.replace("_", " ")
        if name == "scores":
            print_scores(value)
        elif isinstance(value, list):
            print(f"{label}:", *value or ["none"], sep="\n  ")
        elif isinstance(value, dict):
            print(f"{label}:", ", ".join(f"{key} {item}" for key, item in value.items()))
        else:
            print(f"{label}: {value}")
