"""How a table is made from its files, which a model remembers.

`emlr --help` imports this module, so it must not import NumPy or pandas.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self, get_args, get_origin

FOR_EVER = 1e10  # seconds; three centuries, since JSON has no infinity


@dataclass(frozen=True)
class Recipe:
    """A field that is empty is worked out from the files. Durations are in seconds."""

    tags: str = ""  # in a long file, the column that names them
    value: str = ""  # and the column of their readings
    step: float = 0.0  # between rows, if they are not those of a file
    hold: float = 0.0  # the longest that any reading holds, as the user gave it
    holds: Mapping[str, float] = field(default_factory=dict)  # the same by column, as found
    silence: float = 0.0  # of all tags at once, after which none holds
    good_flags: Mapping[str, str] = field(default_factory=dict)  # by column of quality
    sampled: tuple[str, ...] = ()  # columns whose readings go on the row of their time, unheld
    unnamed: tuple[str, ...] = ()  # columns that took the names of their files
    cumulative: tuple[str, ...] = ()  # meters, which are turned into use per row
    on_change: tuple[str, ...] = ()  # the meters among them that are logged only when they move
    use_steps: Mapping[str, float] = field(default_factory=dict)  # that each one's use is over
    exclude: tuple[str, ...] = ()  # conditions for rows whose labels are left out
    ignored: tuple[str, ...] = ()  # columns of the files
    time: tuple[str, ...] = ()  # as the user named them, for the files that have them
    timezone: str = ""
    date_format: str = ""
    date_orders: Mapping[str, str] = field(default_factory=dict)  # by column of dates
    is_joined: bool = False  # whether a file's own column of times may have another name
    # As the user gave them. They settle only what a later file leaves open.
    sheet: str = ""
    encoding: str = ""
    decimal: str = ""

    def document(self) -> dict[str, Any]:
        """As JSON has it, without what is empty."""
        items = ((name, value) for name, value in asdict(self).items() if value)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in items}

    @classmethod
    def read(cls, document: Any) -> Self:
        document = document or {}
        types = {each.name: each.type for each in fields(cls)}
        if not isinstance(document, dict) or not all(
            name in types and _has_type(value, types[name]) for name, value in document.items()
        ):
            raise ValueError("The model's record of how its table was made is damaged.")
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in document.items()})  # type: ignore[arg-type]

    def overridden_by(self, given: "Recipe") -> Self:
        return replace(self, **{name: getattr(given, name) for name in given.document()})


def _has_type(value: Any, kind: Any) -> bool:
    if get_origin(kind) is tuple:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if get_origin(kind) is Mapping:
        inner = get_args(kind)[1]
        return isinstance(value, dict) and all(_has_type(each, inner) for each in value.values())
    if kind is float:
        return isinstance(value, int | float) and 0 <= value <= FOR_EVER
    return isinstance(value, kind)


@dataclass(frozen=True)
class Asked:
    """The columns that a command names."""

    target: str | None = None
    numbers: Collection[str] = ()
    categories: Collection[str] = ()
    ignore: Collection[str] = ()
    others: Collection[str] = ()
    wants_all: bool = True  # False for a model, which needs no columns but these

    @property
    def inputs(self) -> list[str]:
        return [name for name in (*self.numbers, *self.categories) if name != self.target]

    @property
    def columns(self) -> list[str]:
        """Those that are read as inputs or labels."""
        return self.inputs + ([self.target] if self.target else [])

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.ignore, *self.others]

    def wants(self, name: str) -> bool:
        return self.wants_all or name in self.names
