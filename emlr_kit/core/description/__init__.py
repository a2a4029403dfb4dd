"""A model as records, as text and as a notebook's display."""

from emlr_kit.core.description.answer import notes
from emlr_kit.core.description.leaves import Leaf, describe_leaf, equation_text
from emlr_kit.core.description.limits import input_provisos, leaf_provisos
from emlr_kit.core.description.summary import summary, summary_html

__all__ = [
    "Leaf",
    "describe_leaf",
    "equation_text",
    "input_provisos",
    "leaf_provisos",
    "notes",
    "summary",
    "summary_html",
]
