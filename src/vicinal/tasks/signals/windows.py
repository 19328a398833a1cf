"""What a forecasting network sees of a series. Nothing after an origin enters its window."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from vicinal.data.signals.clock import Clock, calendar_features
from vicinal.data.signals.series import Scaler, Series
from vicinal.models.forecasting import Sizes, Windows
from vicinal.storage import storable

_CLIP = 1e4  # standard deviations
_SEASON_HIDDEN = 0.1  # of training windows, so that the network can do without a season's history


@storable("framing")
@dataclass(frozen=True)
class Framing:
    """How windows are cut, as learned from the training rows."""

    clock: Clock
    scaler: Scaler
    window: int
    horizon: int
    season: int | None  # the steps back to the readings that are inputs beside the window
    cycles: list[str]
    marks_gaps: bool

    @staticmethod
    def fit(train: Series, clock: Clock, window: int, horizon: int, season: int | None) -> Framing:
        scaler = Scaler.fit(train.values)
        scaler = replace(scaler, scale=np.where(scaler.varies, scaler.scale, abs(scaler.mean).clip(1)))
        has_gaps = bool(np.isnan(train.values).any() or train.ticks[-1] >= len(train))
        return Framing(clock, scaler, window, horizon, season, clock.cycles(np.ptp(train.moments)), has_gaps)

    @property
    def sizes(self) -> Sizes:
        n_calendar = calendar_features(np.zeros(1), self.cycles).shape[1]
        return Sizes(
            self.window, self.horizon, self.window * self.marks_gaps, (self.horizon + 2) * bool(self.season), n_calendar
        )


class Cutter:
    """A series on a device, with a row for each sensor."""

    def __init__(self, framing: Framing, series: Series, device: torch.device) -> None:
        self.framing, self.series, self.device = framing, series, device
        known = np.isfinite(series.values)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(series), dtype=np.int32)[:, None], -1), 0)
        # Before its first reading a sensor stands at its mean, which the extra last row holds.
        self.filled = np.take_along_axis(np.vstack([series.values, framing.scaler.mean]), latest, 0)
        scaled = framing.scaler.standardised(self.filled).clip(-_CLIP, _CLIP)
        self.scaled, self.known = self._on(scaled.T.astype(np.float32)), self._on(known.T)
        self.calendar = self._on(calendar_features(series.moments, framing.cycles))
        self.ahead = np.arange(1, framing.horizon + 1)

    def _on(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def _at(self, origins: np.ndarray, offsets: np.ndarray) -> tuple[Tensor, Tensor]:
        """(origins, sensors, offsets): readings carried forward, and whether each was really read."""
        found, is_exact = self.series.at(origins, offsets)
        times, shape = self._on(found.clip(0).ravel()), (-1, *found.shape)
        values, known = (each.index_select(1, times).view(shape) for each in (self.scaled, self.known))
        return values.transpose(0, 1), (known & self._on(is_exact)).transpose(0, 1)

    def seasonal_offsets(self, season: int) -> np.ndarray:
        """For each step ahead, the latest step up to the origin that lies whole seasons before it."""
        return self.ahead - season * -(-self.ahead // season)

    def windows(self, origins: np.ndarray, *, training: bool = False) -> Windows:
        framing = self.framing
        values, known = self._at(origins, np.arange(1 - framing.window, 1))
        seasonal = values[..., :0]
        if framing.season:
            past, was_read = self._at(origins, np.append(self.seasonal_offsets(framing.season), -framing.season))
            if training:
                was_read = was_read & self._on(origins * 0.6180339887 % 1 > _SEASON_HIDDEN)[:, None, None]
            seasonal = torch.cat([(past - values[..., -1:]) * was_read, was_read.float().mean(2, keepdim=True)], 2)
        gaps = (~known).float() if framing.marks_gaps else values[..., :0]
        return Windows(values, gaps, seasonal, self.calendar[self._on(origins)])

    def changes(self, origins: np.ndarray, end: int) -> tuple[Tensor, Tensor]:
        """What a network should give, and where that is known from the times before ``end``."""
        values, known = self._at(origins, np.arange(self.framing.horizon + 1))
        inside = self._on(self.series.at(origins, self.ahead)[0] < end)[:, None]
        return values[..., 1:] - values[..., :1], known[..., 1:] & inside

    def truth(self, origins: np.ndarray, end: int) -> np.ndarray:
        """(origins, horizon, sensors) in the user's units; NaN where unknown, and from ``end`` on."""
        found, is_exact = self.series.at(origins, self.ahead)
        return np.where((is_exact & (found < end))[..., None], self.series.values[found], np.nan)

    def forecasts(self, origins: np.ndarray, changes: Tensor) -> np.ndarray:
        """The same shape, from a network's outputs. A sensor that was constant in training keeps its last reading."""
        scaler, last = self.framing.scaler, self.filled[origins, None]
        moved = last + changes.transpose(1, 2).cpu().double().numpy() * (scaler.scale * scaler.varies)
        return np.maximum(moved, np.where(last < 0, -np.inf, scaler.floor))
