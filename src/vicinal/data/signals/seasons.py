"""Find the period with which a series repeats itself."""

import numpy as np

from vicinal.data.signals.clock import Clock
from vicinal.data.signals.series import Series
from vicinal.graph.estimation import standardised

_MOST_SENSORS, _MOST_STEPS = 256, 1 << 16
_CLEAR = 0.1  # the rise in autocorrelation that marks a season


def find_season(train: Series, clock: Clock) -> tuple[int, bool]:
    """The lag at which the mean autocorrelation rises most from its low so far; and whether it clearly does.

    A day, a week or a year is preferred if it does about as well.
    """
    ticks = train.ticks - max(train.ticks[-1] - _MOST_STEPS, 0)
    some = train.values[ticks >= 0, :: 1 + train.values.shape[1] // _MOST_SENSORS]
    z = np.zeros((ticks[-1] + 1, some.shape[1]), np.float32)
    z[ticks[ticks >= 0]] = standardised(some)
    power = (abs(np.fft.rfft(z, 2 * len(z), axis=0)) ** 2).sum(1)
    likeness = np.fft.irfft(power)[: len(z) // 2 + 1]
    rise = (likeness - np.minimum.accumulate(likeness)) / max(likeness[0], 1e-30)
    best = max(int(rise.argmax()), 1)
    usual = [
        lag
        for lag in clock.seasons()
        if lag < len(rise) and rise[lag] >= min(0.8 * rise.max(), rise.max() - _CLEAR / 2)
    ]
    best = max(usual, key=rise.__getitem__, default=best)
    return best, bool(best < len(rise) and rise[best] > max(_CLEAR, 4 / z.size**0.5))
