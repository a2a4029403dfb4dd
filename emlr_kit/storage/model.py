"""The schema of a model. The names here are the file's own, and docs/file-format.md lists them."""

from typing import get_args

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import MAX_COLUMNS, Columns
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.input_choice import ChosenInput, InputChoice
from emlr_kit.core.intervals import COVERAGES
from emlr_kit.core.model import Model, Validation
from emlr_kit.core.quality.codes import Code
from emlr_kit.core.terms import Term
from emlr_kit.core.terms.registry import KINDS
from emlr_kit.core.tree import Tree
from emlr_kit.storage import appraisal
from emlr_kit.storage.checks import checks_document, gauges_document, read_checks, read_gauges
from emlr_kit.storage.document import Document, Section

_MOST_NODES = 2**27  # more than a fit's limit on memory lets any tree have
_MOST_PRUNED = 2**17  # splits, whose categories' sides may still be listed


def model_document(model: Model) -> Document:
    tree = model.tree
    return {
        "columns": _columns_document(model.columns),
        "target": model.target,
        "target_spread": model.target_spread,
        "target_bounds": np.array(model.target_bounds, dtype=np.float64),
        "guarded": model.guarded,
        "validation": model.validation,
        "tree": {
            "feature": tree.feature.astype(np.int64),
            "threshold": tree.threshold,
            "left": tree.left.astype(np.int64),
            "right": tree.right.astype(np.int64),
            "missing_left": tree.missing_left,
            "category_start": tree.category_start.astype(np.int64),
            "category_left": tree.category_left,
        },
        "level": model.level,
        "centre": model.centre,
        "slopes": model.slopes,
        "input_limits": model.input_limits,
        "output_limits": model.output_limits,
        "noise": model.noise,
        "error_quantiles": model.error_quantiles,
        "missing_error": model.missing_error,
        "n_rows": model.n_rows,
        "information": model.information,
        "spread": model.spread,
        "in_equations": model.in_equations,
        "slope_signs": model.slope_signs.astype(np.int64),
        "had_missing": model.had_missing,
        "importances": model.importances,
        "outliers": model.outliers.astype(np.int64),
        "findings": list(model.findings),
        "input_choice": _choice_document(model.input_choice),
        "gain_errors": model.gain_errors and appraisal.gain_errors_document(model.gain_errors),
        "held_out": model.held_out and appraisal.held_out_document(model.held_out),
        "checks": checks_document(model.checks),
        "term_memory": model.term_memory,
    }


def read_model(saved: Section) -> Model:
    columns = _read_columns(saved.section("columns"))
    tree = _read_tree(saved.section("tree"), columns)
    leaves = tree.n_leaves
    d = len(columns.numeric)
    features = len(columns.features)
    low, high = _read_limits(saved, "target_bounds", ()).tolist()
    signs = saved.array("slope_signs", (len(columns.inputs),), np.int64)
    if (np.abs(signs) > 1).any():
        raise saved.refuse("slope_signs", "should hold -1, 0 and 1")
    outliers = saved.free_length("outliers")

    def sizes(key: str, *shape: int) -> Floats:
        return saved.array(key, shape, allowed="not negative")

    return Model(
        columns=columns,
        target=saved.get("target", str),
        tree=tree,
        level=saved.array("level", (leaves,)),
        centre=saved.array("centre", (leaves, d)),
        slopes=saved.array("slopes", (leaves, d)),
        guarded=saved.get("guarded", bool),
        input_limits=_read_limits(saved, "input_limits", (d,)),
        output_limits=_read_limits(saved, "output_limits", (leaves,)),
        n_rows=sizes("n_rows", leaves),
        information=saved.array("information", (leaves, d + 1, d + 1)),
        noise=sizes("noise", leaves),
        error_quantiles=sizes("error_quantiles", 2, len(COVERAGES)),
        missing_error=sizes("missing_error", features),
        spread=sizes("spread", d),
        target_spread=saved.number("target_spread", low=0),
        in_equations=saved.array("in_equations", (d,), bool),
        slope_signs=signs,
        had_missing=saved.array("had_missing", (features,), bool),
        importances=sizes("importances", features),
        target_bounds=(low, high),
        validation=saved.choice("validation", get_args(Validation)),
        outliers=saved.array("outliers", (outliers,), np.int64, "not negative"),
        findings=saved.texts("findings"),
        input_choice=_read_choice(saved.section("input_choice")),
        gain_errors=appraisal.read_gain_errors(saved.section("gain_errors"), columns, leaves)
        if "gain_errors" in saved
        else None,
        held_out=appraisal.read_held_out(saved.section("held_out"))
        if "held_out" in saved
        else None,
        checks=read_checks(saved, len(columns.inputs)),
        term_memory=saved.array("term_memory", (columns.memory_size,), allowed="any"),
    )


def _choice_document(choice: InputChoice) -> Document:
    inputs = [
        {"name": each.name, "error": each.error, "stand_ins": list(each.stand_ins)}
        for each in choice.inputs
    ]
    return {"inputs": inputs, "error_with_none": choice.error_with_none}


def _read_choice(saved: Section) -> InputChoice:
    inputs = tuple(
        ChosenInput(each.get("name", str), each.number("error", low=0), each.texts("stand_ins"))
        for each in saved.sections("inputs")
    )
    return InputChoice(inputs, saved.number("error_with_none", low=0))


def _read_limits(saved: Section, key: str, shape: tuple[int, ...]) -> Floats:
    limits = saved.array(key, (2, *shape), allowed="infinite")
    if not np.all((limits[0] <= limits[1]) & (limits[0] < np.inf) & (limits[1] > -np.inf)):
        raise saved.refuse(key, "has a lower limit above an upper one")
    return limits


def _columns_document(columns: Columns) -> Document:
    return {
        "names": list(columns.names),
        "named": columns.named,
        "numeric": list(columns.inputs),
        "categories": [
            {"name": name, "labels": list(labels)} for name, labels in columns.categories.items()
        ],
        "left_out": dict(columns.left_out),
        "unused": dict(columns.unused),
        "continuous": list(columns.continuous),
        "na_values": list(columns.na_values),
        "na_values_by_column": [
            {"name": name, "codes": list(codes)}
            for name, codes in columns.na_values_by_column.items()
        ],
        "gauges": gauges_document(columns.gauges),
        "terms": [{"kind": term.kind, **term.fields()} for term in columns.terms],
        "clock": columns.clock and columns.clock.fields(),
    }


def _read_columns(saved: Section) -> Columns:
    left_out = saved.section("left_out")
    unused = saved.section("unused")
    columns = Columns(
        names=saved.texts("names"),
        inputs=saved.texts("numeric"),
        categories={
            each.get("name", str): each.texts("labels") for each in saved.sections("categories")
        },
        left_out={name: left_out.get(name, str) for name in left_out.fields},
        unused={name: unused.choice(name, ("numbers", "categories")) for name in unused.fields},
        continuous=saved.texts("continuous"),
        named=saved.get("named", bool),
        na_values=_read_codes(saved, "na_values"),
        na_values_by_column={
            each.get("name", str): _read_codes(each, "codes")
            for each in saved.sections("na_values_by_column")
        },
        gauges=read_gauges(saved),
        terms=tuple(map(_read_term, saved.sections("terms"))),
        clock=Clock.read(saved.section("clock")) if "clock" in saved else None,
    )
    if columns.needs_time and columns.clock is None:
        raise saved.refuse("clock", "is absent, but a term needs the time")
    if columns.clock is not None and columns.clock.name in columns.features:
        raise saved.refuse("clock", "has the name of a feature")
    if not (
        0 < len(columns.required) <= len(columns.names) <= MAX_COLUMNS
        and len(set(columns.features)) == len(columns.features)
        and set(columns.required) <= set(columns.names)
        and set(columns.unused) <= set(columns.names) - set(columns.required)
        and {name for term in columns.terms for name in term.sources} <= set(columns.inputs)
        and set(columns.continuous) <= set(columns.inputs)
    ):
        raise saved.refuse("names", "do not agree with the other lists of columns")
    readable: dict[str, tuple[str, ...]] = {name: (name,) for name in columns.inputs}  # by sources
    for term in columns.terms:
        if tuple(name for each in term.reads for name in readable.get(each, ())) != term.sources:
            raise saved.refuse("terms", f"has {term.name}, which reads no feature of its column")
        if term.reads == term.sources:
            readable[term.name] = term.sources
    return columns


def _read_codes(saved: Section, key: str) -> tuple[Code, ...]:
    codes = saved.get(key, list)
    if not all(type(code) in (str, int, float) and code == code for code in codes):
        raise saved.refuse(key, "should hold numbers and strings")
    return tuple(codes)


def _read_term(saved: Section) -> Term:
    kinds = {kind.kind: kind for kind in KINDS}
    return kinds[saved.choice("kind", kinds)].read(saved)


def _read_tree(saved: Section, columns: Columns) -> Tree:
    """Kernels trust their indices, so a file must not be able to point outside an array."""
    nodes = saved.length("feature", _MOST_NODES)
    if saved.length("left", _MOST_NODES) != nodes:  # so that one huge member is never read
        raise saved.refuse("left", f"and {saved.path}feature differ in length")
    feature, left, right, start = (
        saved.array(key, (nodes,), np.int64)
        for key in ("feature", "left", "right", "category_start")
    )
    splits = np.flatnonzero(feature >= 0)
    d = len(columns.numeric)
    children = np.stack([left[splits], right[splits]])
    if not (
        nodes == 2 * len(splits) + 1
        and np.array_equal(np.sort(children, axis=None), np.arange(1, nodes))
        and (children > splits).all()
        and (feature < len(columns.features)).all()
        and np.array_equal(start >= 0, feature >= d)
    ):
        raise ValueError("its nodes do not form a tree")
    sizes = np.array([0] * d + list(map(len, columns.categories.values())))
    sides = saved.length("category_left", (len(splits) + _MOST_PRUNED) * int(sizes.max()))
    if (start[splits] > sides - sizes[feature[splits]]).any():
        raise saved.refuse("category_left", "is too short")
    return Tree(
        feature=feature,
        threshold=saved.array("threshold", (nodes,), allowed="infinite"),
        left=left,
        right=right,
        missing_left=saved.array("missing_left", (nodes,), bool),
        category_start=start,
        category_left=saved.array("category_left", (sides,), bool),
    )
