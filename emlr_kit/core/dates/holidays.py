"""Public holidays as a list of days, which no later release of `holidays` can alter."""

import datetime
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.dates.clock import as_datetime
from emlr_kit.core.dates.zones import year_of, years_around

_EPOCH = datetime.date(1970, 1, 1)


class Holidays(NamedTuple):
    name: str  # a country or a region, or "" for dates that were listed
    days: tuple[float, ...]  # since 1970, rising
    years: tuple[int, int]  # the first and last for which they are known


def find_holidays(given: Any, wall: Floats) -> Holidays:
    """The parameter `holidays`, for a history with these times on the plant's clock."""
    if isinstance(given, str):
        first, last = years_around(wall)
        known = {year: some for year in range(first, last + 1) if (some := _in_year(given, year))}
        if not known:
            raise ValueError(f"The holidays of {given} are not known for the years of these rows.")
        years = min(known), max(known)
        dates = [date for some in known.values() for date in some]
    else:
        dates = listed_dates(given)
        spanned = [year_of(np.nanmin(wall)), year_of(np.nanmax(wall)), *(d.year for d in dates)]
        years = min(spanned), max(spanned)
    days = tuple(sorted({float((date - _EPOCH).days) for date in dates}))
    return Holidays(given if isinstance(given, str) else "", days, years)


def _in_year(place: str, year: int) -> list[datetime.date]:
    """Empty if they are not all known. The package warns where its lunar tables end."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        try:
            return list(holidays_of(place, [year]))
        except UserWarning:
            return []


def plain_holidays(given: Any) -> str | list[str] | None:
    """The parameter as a file has it: None, a place, or ISO dates."""
    if given is None or isinstance(given, str):
        return given
    return [date.isoformat() for date in listed_dates(given)]


def listed_dates(given: Any) -> list[datetime.date]:
    # The package's own calendars are mappings, which are empty until they are given years.
    if not isinstance(given, Iterable) or (isinstance(given, Mapping) and not given):
        raise ValueError(
            'holidays must be None, a place such as "DE" or "GB-ENG", or a list of dates, but is '
            f"{given!r}."
        )
    dates = []
    for each in given:
        if (moment := as_datetime(each)) is None:
            raise ValueError(f'holidays must be dates, such as "2024-12-25", but has {each!r}.')
        dates.append(moment.date())
    return sorted(set(dates))


def holidays_of(place: str, years: Iterable[int] = ()) -> Any:
    """The `holidays` package's calendar for a country or a region."""
    import holidays  # slow to import, and few models need it

    country, _, region = place.partition("-")
    country = country.upper()
    try:
        return holidays.country_holidays(country, subdiv=region or None, years=years)
    except NotImplementedError:
        regions = holidays.list_supported_countries().get(country)
        hint = f" The regions of {country} are {', '.join(regions)}." if regions else ""
        raise ValueError(
            f'No holidays are known for {place!r}. Give an ISO 3166 code, such as "DE" or '
            f'"GB-ENG", or a list of dates.{hint}'
        ) from None
