"""The whole fit: clean, grow, tune on held-out rows, prune, solve the leaves and calibrate."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from emlr_kit.batch.assembly import assemble
from emlr_kit.batch.curves.fitting import fit_with_curves
from emlr_kit.batch.habits import measure_habits
from emlr_kit.batch.inputs.choosing import columns_to_keep, useless_columns
from emlr_kit.batch.inputs.nested import nested_errors
from emlr_kit.batch.inputs.ranking import rank_columns
from emlr_kit.batch.inputs.ridge import best_line, has_few_labels
from emlr_kit.batch.inputs.stand_ins import with_stand_ins
from emlr_kit.batch.leaves.solving import Solver, fit_leaves, gather_statistics, group_by_leaf
from emlr_kit.batch.rows.bounds import infer_bounds
from emlr_kit.batch.rows.faults import set_aside_faults
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.batch.rows.order import has_wandering_input, runs_in_time
from emlr_kit.batch.rows.sample import Sample, prepare
from emlr_kit.batch.selection.calibration import Evidence, HeldOutErrors, calibrate
from emlr_kit.batch.selection.level import describe_level_change
from emlr_kit.batch.selection.neighbours import merge_neighbours
from emlr_kit.batch.selection.sizing import Selection, select
from emlr_kit.batch.selection.splitting import users_splits
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.splits.thresholds import tidy_thresholds
from emlr_kit.batch.workers import Workers
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.input_choice import ChosenInput, InputChoice
from emlr_kit.core.model import Model
from emlr_kit.core.quality.targets import Faults
from emlr_kit.core.tree import Tree


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what is needed to fit its leaves again on more rows."""

    model: Model
    solver: Solver
    regressors: Ints  # the model's features, in the solver's order
    balance: Floats  # what was added to each leaf's level, so that the predictions add up
    faults: Faults
    inferred_bounds: bool
    held_out: HeldOutErrors  # by which two fits to the same rows can be compared
    has_short_stretches: bool  # whether those were held out in less than fifths of a history
    evidence: Evidence | None  # until the fit is appraised


class Fitted(NamedTuple):
    fit: Fit
    predictions: Floats  # for the training rows


def fit(data: TrainingSet, settings: Settings, workers: Workers) -> Fit:
    data, faults = set_aside_faults(data, settings)
    fit_once = partial(_fit_in_its_order, faults=faults, workers=workers)
    result, predictions = fit_with_curves(data, settings, workers, fit_once)
    kept = columns_to_keep(result.model, data, settings)
    # A named curve is found beside every column, and one that has gone may have taken its slope.
    seen = data.columns if data.columns.continuous else result.model.columns
    if len(kept) < len(seen.required):
        fewer = data.without(set(data.columns.required) - set(kept))
        chosen = replace(settings, chooses_inputs=False)
        result, predictions = fit_with_curves(fewer, chosen, workers, fit_once)
    model = with_stand_ins(result.model, data)
    if model.validation == "ordered":
        model = replace(model, findings=model.findings + describe_level_change(data, predictions))
    if settings.robust:
        model = replace(model, checks=measure_habits(model, data))
    return replace(result, model=model)


def _fit_in_its_order(
    data: TrainingSet, settings: Settings, faults: Faults, workers: Workers
) -> Fitted:
    """Unless `cv` says, fit as a history if there are dates, or if rows follow their neighbours."""
    if not (isinstance(settings.cv, str) and settings.cv == "auto"):
        return _fit(data, settings, faults, workers)
    if data.times is not None:
        return _fit(data, replace(settings, cv="ordered"), faults, workers)
    used = data.used
    rows, y = data.rows[used], data.y[used]
    if runs_in_time(rows, y):
        if not has_wandering_input(rows):  # it may be an experiment, which `select` can tell
            return _fit(data, settings, faults, workers)
    else:
        fitted = _fit(data, replace(settings, cv="shuffled"), faults, workers)
        # A tree's errors can show a drift that a curved plant hid among those of a line.
        if not runs_in_time(rows, y, y - fitted.predictions[used]):
            return fitted
    return _fit(data, replace(settings, cv="ordered"), faults, workers)


def _fit(data: TrainingSet, settings: Settings, faults: Faults, workers: Workers) -> Fitted:
    inferred_bounds = settings.target_bounds is None
    settings = replace(settings, target_bounds=settings.target_bounds or infer_bounds(data))
    if settings.shrinkage == 0:  # plain least squares gives every regressor a slope
        data = replace(data, flat=frozenset())
    given = []
    if not isinstance(settings.cv, str):
        given, settings = users_splits(data, settings.cv), replace(settings, cv="custom")
    sides = [side for split in given for side in split]
    sample = prepare(data, sides, settings.seed, workers)
    if settings.chooses_inputs and (unused := useless_columns(data, sample, settings, workers)):
        del sample  # before the narrower rows are copied
        data = data.without(unused)
        sample = prepare(data, sides, settings.seed, workers)
    if settings.shrinkage is None and has_few_labels(sample):
        ridge = best_line(sample, sample.prior.has_slope, settings).ridge
        sample = replace(sample, prior=sample.prior._replace(root_ridge=ridge))

    selection = select(sample, given, settings, workers)
    recipe, settings = selection.recipe, selection.settings
    calibration = calibrate(sample, selection.folds, recipe, settings, workers)
    tree = _final_tree(sample, selection, workers)
    choice = _input_choice(data, sample, selection)
    evidence = Evidence.of(data, sample, selection.folds)
    has_short_stretches = selection.has_short_stretches
    del selection  # the folds take more memory than the rest of the fit

    grouped = group_by_leaf(tree, sample.rows, sample.y, sample.weight)
    plain = recipe.strength == 0
    statistics = gather_statistics(tree, grouped, sample.n_regressors, plain, workers)
    solver = recipe.solver(sample)
    leaves = fit_leaves(tree, statistics, solver)
    assembled = assemble(
        data, sample, tree, statistics.moments, leaves, calibration, settings, balanced=not plain
    )
    result = Fit(
        model=replace(assembled.model, input_choice=choice),
        solver=solver,
        regressors=sample.features[: sample.n_regressors],
        balance=assembled.balance,
        faults=faults,
        inferred_bounds=inferred_bounds,
        held_out=calibration.held_out,
        has_short_stretches=has_short_stretches,
        evidence=evidence,
    )
    return Fitted(result, assembled.predictions)


def _input_choice(data: TrainingSet, sample: Sample, selection: Selection) -> InputChoice:
    tree, nodes, _ = selection.recipe.apply(selection.whole)
    order = rank_columns(data.columns, sample, tree, selection.whole.moments.at(nodes))
    errors = [0.0] * (len(order) + 1)
    if selection.folds:
        errors = nested_errors(data.columns, order, sample, selection).tolist()
    inputs = (ChosenInput(name, error, ()) for name, error in zip(order, errors[1:], strict=True))
    return InputChoice(tuple(inputs), errors[0])


def _final_tree(sample: Sample, selection: Selection, workers: Workers) -> Tree:
    recipe, settings, whole = selection.recipe, selection.settings, selection.whole
    tree, nodes, _ = recipe.apply(whole)
    if settings.prune:
        moments = whole.moments.at(nodes)
        tree = merge_neighbours(tree, moments, sample, recipe.active, recipe.penalty)
    return tidy_thresholds(tree, sample, workers) if settings.criterion == "linear" else tree
