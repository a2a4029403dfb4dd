"""One table from long files, several files and laboratory results. Start at `opening`.

Times are whole microseconds since 1970, called ticks: in UTC if they have a zone, and otherwise by
the wall clock.
"""
