"""The last stage of a fit, which runs once however many fits were compared."""

from dataclasses import replace

from emlr_kit.batch.appraisal.gains import measure_gain_errors
from emlr_kit.batch.appraisal.scores import score_held_out
from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.rows.inputs import TrainingSet


def appraise(fit: Fit, offered: TrainingSet) -> Fit:
    """`offered` is the training set with every column. The result no longer holds any rows."""
    assert fit.evidence is not None
    leaves = fit.model.route(fit.evidence.data.rows)
    model = replace(
        fit.model,
        gain_errors=measure_gain_errors(fit.model, fit.evidence, offered, leaves),
        held_out=score_held_out(fit.model, fit.evidence, fit.held_out, leaves),
    )
    return replace(fit, model=model, evidence=None, held_out=fit.held_out._replace(folds=()))
