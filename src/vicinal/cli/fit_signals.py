"""The ``fit`` commands for signals on a graph of sensors."""

from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli import flags
from vicinal.cli.fit import estimator_for, fit_and_report
from vicinal.cli.flags import TRAINING, with_flags
from vicinal.cli.options import AsJson, Kind, ModelOutput, Signals, Split, Targets
from vicinal.cli.steps import check_model_output

_READING = flags.TIME | flags.LAYOUT | flags.READING | {name: flags.COLUMNS[name] for name in ("ignore", "keep")}

fit = typer.Typer()


def _read(signals: Path, reading: dict[str, Any], output: Path | None, *others: Path | None) -> Any:
    check_model_output(output, signals, *others, *(each for each in reading.values() if isinstance(each, Path)))
    return vicinal.read_signals(signals, **reading)


@fit.command("forecast")
@with_flags(reading=_READING, training=flags.FOR_FORECASTS | TRAINING)
def fit_forecast(
    *,
    signals: Signals,
    split: Split = None,
    output: ModelOutput = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Forecast every sensor several steps ahead."""
    fit_and_report(vicinal.Forecaster, training, (_read(signals, reading, output), split), output, as_json)


@fit.command("faults")
@with_flags(reading=_READING, training=flags.FOR_FAULTS | TRAINING)
def fit_faults(
    *,
    signals: Signals,
    calibrate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More normal operation, to set the threshold.")
    ] = None,
    output: ModelOutput = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Learn normal operation, to find faults and their sensor."""
    from vicinal.data.rules import Rules
    from vicinal.data.signals.signal_data import read_signal_tables

    data = _read(signals, reading, output, calibrate)
    held_out = calibrate and read_signal_tables(calibrate, Rules(), data.rules)
    fit_and_report(vicinal.FaultDetector, training, (data, held_out), output, as_json)


@fit.command("signals")
@with_flags(reading=_READING, training=flags.ON_SIGNALS | flags.CLASSES | TRAINING)
def fit_signals(
    *,
    signals: Signals,
    target: Targets,
    split: Split = None,
    output: ModelOutput = None,
    classification: Kind = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict a label for each row of readings, such as an image or a moment of EEG."""
    from vicinal.tasks.signals.classifier import request_for

    data = _read(signals, reading, output)
    if classification is None:
        classification = request_for(data, target, split).suggests_classes()
    fit_and_report(estimator_for("Signal", classification, training), training, (data, target, split), output, as_json)
