"""The slow signals that the dated plants are made of."""

import holidays
import numpy as np
import pandas as pd


class Signals:
    """Makes series on evenly spaced times. Durations are text, such as "40min"."""

    def __init__(self, times: pd.DatetimeIndex, seed: int) -> None:
        self.times = times
        self.rng = np.random.default_rng(seed)
        self.hour = self._series(times.hour + times.minute / 60)

    def noise(self, size: float) -> pd.Series:
        return self._series(self.rng.normal(0, size, len(self.times)))

    def lag(self, values: pd.Series, time_constant: str, delay: str = "0min") -> pd.Series:
        """A first-order response with dead time, which starts from rest."""
        late = values.shift(round(self._rows(delay))).bfill()
        return late.ewm(alpha=-np.expm1(-1 / self._rows(time_constant)), adjust=False).mean()

    def wander(self, size: float, time_constant: str) -> pd.Series:
        """A first-order autoregression about zero, with the standard deviation `size`."""
        pushes = self.noise(size * np.sqrt(2 * self._rows(time_constant)))
        pushes.iloc[0] = 0
        return self.lag(pushes, time_constant)

    def set_points(self, size: float, usual_gap: str) -> pd.Series:
        """Levels about zero that change at random times, as an operator's settings do."""
        changes = np.cumsum(self.rng.random(len(self.times)) < 1 / self._rows(usual_gap))
        return self._series(self.rng.normal(0, size, changes[-1] + 1)[changes])

    def during(self, start: str, end: str) -> pd.Series:
        return self._series((self.times >= start) & (self.times < end))

    def ramp(self, start: str, duration: str) -> pd.Series:
        """Zero until `start`, and then one more after each `duration`."""
        return self._series(np.cumsum(self.times > start) / self._rows(duration))

    def peak(self, hour: float, width: float) -> pd.Series:
        """A bell of height one around an hour of each day."""
        distance = (self.hour - hour + 12) % 24 - 12
        return np.exp(-0.5 * (distance / width) ** 2)

    def working_day(self) -> pd.Series:
        """Monday to Friday, except for England's public holidays."""
        closed = holidays.country_holidays("GB", subdiv="ENG", years=set(self.times.year))
        is_holiday = pd.Index(self.times.date).isin(list(closed))
        return self._series((self.times.day_of_week < 5) & ~is_holiday)

    def summer(self) -> pd.Series:
        """From -1 in January to 1 in July."""
        return self._series(-np.cos(2 * np.pi * (self.times.day_of_year - 15) / 365))

    def outdoor_temperature(self) -> pd.Series:
        """In °C: the season, the day's swing, and spells of weather that last for days."""
        day = np.cos(2 * np.pi * (self.hour - 15) / 24)
        spells = self.lag(self.wander(3.2, "96h"), "6h")
        return 11.5 + 7.5 * self.summer() + (3 + self.summer()) * day + spells

    def _rows(self, duration: str) -> float:
        return float(pd.Timedelta(duration) / (self.times[1] - self.times[0]))

    def _series(self, values: object) -> pd.Series:
        return pd.Series(np.asarray(values), self.times)
