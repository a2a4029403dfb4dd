"""A distillation column, its historian and its laboratory."""

import io
from datetime import datetime

import numpy as np
import pandas as pd
import xlsxwriter

from emlr_kit.simulation.plant import Plant, as_csv
from emlr_kit.simulation.signals import Signals


def distillation_column(seed: int = 0) -> Plant:
    """Twelve weeks of a column, from 6 January 2025, with 20 tags and a few samples a day.

    Four tags move the impurity of the top product, which is in per cent:

    ===========  =====  ======  =============
    Tag          Gain   Delay   Time constant
    ===========  =====  ======  =============
    TC104_tray   0.25   20 min  40 min
    FC102_reflux -0.15  10 min  60 min
    FC101_feed   0.05   40 min  90 min
    PC103_top    -2     none    none
    ===========  =====  ======  =============

    The feed's composition also moves it, and is not measured. The column stops for two days in
    February. In March its trays foul, and its reflux meter fails for half a day.

    `historian.csv` has a line for each tag and time, and `lab.xlsx` has the results. `truth` has
    the tags and the impurity for every ten minutes.
    """
    times = pd.date_range("2025-01-06", "2025-03-29 23:50", freq="10min", name="time")
    make = Signals(times, seed)
    feed = 56 + 5 * make.working_day() + make.set_points(3, "14h") + make.wander(0.5, "1h")
    reflux = 32 + 0.2 * (feed - 60) + make.set_points(1.3, "7h") + make.wander(0.2, "30min")
    tray = 78 + make.set_points(0.8, "9h") + make.wander(0.25, "1h")
    pressure = 8 + make.wander(0.06, "5h")
    impurity = (
        2.0
        + 0.25 * (make.lag(tray, "40min", delay="20min") - 78)
        - 0.15 * (make.lag(reflux, "60min", delay="10min") - 32)
        + 0.05 * (make.lag(feed, "90min", delay="40min") - 60)
        - 2.0 * (pressure - 8)
        + make.wander(0.02, "48h")
        + 0.1 * make.ramp("2025-03-03", "168h")
    )

    tags = _tags(make, feed, reflux, tray, pressure)
    stopped = make.during("2025-02-04 06:00", "2025-02-06 10:00")
    tags.loc[stopped, tags.columns.str.match("F|PDI|II")] = 0
    cold = make.lag(stopped.astype(float), "3h").where(stopped, 0)
    for name in tags.columns[tags.columns.str.startswith("T")]:
        tags[name] += cold * (tags.TI120_ambient - tags[name])
    # Each start is followed by some hours in which the product is recycled, and not sampled.
    impurity = impurity.mask(make.during("2025-02-04 06:00", "2025-02-06 20:00"))

    tags = tags.round(3)
    files = {"historian.csv": _historian(make, tags), "lab.xlsx": _laboratory(make, impurity)}
    return Plant(files, tags.assign(impurity=impurity))


def _tags(
    make: Signals, feed: pd.Series, reflux: pd.Series, tray: pd.Series, pressure: pd.Series
) -> pd.DataFrame:
    """The four causes, among tags that follow them and tags that have nothing to do with them."""
    ambient = make.outdoor_temperature()
    distillate = 0.35 * make.lag(feed, "1h") + make.wander(0.6, "3h")
    vapour = reflux + distillate
    return pd.DataFrame(
        {
            "FC101_feed": feed,
            "FC102_reflux": reflux,
            "PC103_top": pressure,
            "TC104_tray": tray,
            "TI105_tray": tray + 4.5 + make.wander(0.3, "2h"),
            "TI106_feed": 64 + 0.1 * ambient + make.wander(0.8, "12h"),
            "TI107_bottom": 128 + 0.6 * (tray - 78) + make.wander(0.9, "6h"),
            "FI108_steam": 0.18 * vapour + make.wander(0.2, "2h"),
            "FI109_distillate": distillate,
            "FI110_bottoms": make.lag(feed, "30min") - distillate + make.wander(0.8, "1h"),
            "PDI111_trays": 0.08 * vapour**2 + make.wander(8, "3h"),
            "LC112_drum": 50 + make.wander(3, "1h"),
            "LC113_sump": 55 + make.wander(4, "2h"),
            "PI114_steam": 11 + make.wander(0.2, "4h"),
            "FI115_water": 310 + make.set_points(12, "72h") + make.noise(2),
            "TI116_water_in": 14 + 0.4 * make.lag(ambient, "6h") + make.noise(0.1),
            "TI117_drum": 41 + 0.3 * ambient + make.wander(0.6, "3h"),
            "II118_pump": 18 + 0.9 * reflux + make.wander(0.5, "1h"),
            "FI119_vent": (0.4 + make.wander(0.08, "2h")).clip(0),
            "TI120_ambient": ambient,
        }
    )


def _historian(make: Signals, tags: pd.DataFrame) -> bytes:
    """One tag after another, each scanned at its own second, with the quality of each reading."""
    failures = {
        "TI105_tray": make.during("2025-01-21", "2025-01-24"),
        "FC102_reflux": make.during("2025-03-18 03:00", "2025-03-18 15:00"),
    }
    lines = []
    for name, values in tags.items():
        failed = failures.get(name, np.zeros(len(values), bool))
        stamps = make.times - pd.Timedelta(seconds=make.rng.integers(1, 50))
        columns = {"Tagname": name, "TimeStamp": stamps, "Value": values.mask(failed, 0)}
        lines.append(pd.DataFrame(columns | {"Quality": np.where(failed, "Bad", "Good")}))
    return as_csv(pd.concat(lines))


def _laboratory(make: Signals, impurity: pd.Series) -> bytes:
    """A sample about every four hours, or eight on days off, reported two to four hours later."""
    due = np.flatnonzero(make.hour % np.where(make.working_day(), 4, 8) == 2)
    drawn = due + make.rng.integers(-2, 4, len(due))
    results = (impurity + make.noise(0.03)).iloc[drawn].dropna().round(2)

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy hh:mm"}) as workbook:
        workbook.set_properties({"created": datetime(2025, 3, 31)})  # so that the bytes never vary
        sheet = workbook.add_worksheet("Results")
        sheet.set_column(0, 2, 18)
        sheet.write_row(0, 0, ["Column C-101, top product (simulated)"])
        sheet.write_row(2, 0, ["Sampled", "Reported", "impurity"])
        for row, (sampled, result) in enumerate(results.items(), 3):
            reported = sampled + pd.Timedelta(minutes=make.rng.integers(120, 240))
            sheet.write_row(row, 0, [sampled, reported, result])
    return file.getvalue()
