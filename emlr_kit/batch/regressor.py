"""The scikit-learn estimator."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from emlr_kit import storage
from emlr_kit.batch.appraisal.fitted import appraise
from emlr_kit.batch.calendar.choosing import with_calendar
from emlr_kit.batch.fitting import Fit, fit
from emlr_kit.batch.lags.choices import with_texts, with_tuples
from emlr_kit.batch.lags.fitting import Fitter, fit_with_lags
from emlr_kit.batch.rows.inputs import TrainingSet, read_labels, read_training_set
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import start_workers
from emlr_kit.core import description, explanation
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.dates.holidays import plain_holidays
from emlr_kit.core.gains.rest import encode_at_rest
from emlr_kit.core.gains.table import gain_table
from emlr_kit.core.intervals import check_coverage
from emlr_kit.core.model import STATUSES, Model
from emlr_kit.core.quality.checks import Doubts
from emlr_kit.core.quality.codes import FoundCodes
from emlr_kit.core.tables import Table
from emlr_kit.storage.files import PathLike

ColumnList = Sequence[str] | Sequence[int] | Sequence[bool]


class EMLRRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regression tree with a linear equation in each leaf. It needs no tuning or scaling.

    X may be a NumPy array or a pandas or Polars DataFrame, with missing values and with text,
    categorical or boolean columns. An index or a column of dates is the rows' time. With a Dask
    DataFrame the tree is grown on a sample, the leaves are fitted to every row, and predictions are
    lazy.

    Parameters
    ----------
    criterion : "linear" or "squared_error"
        Choose splits by the error left around each side's linear fit, or around its mean.
    min_samples_split : int or float
        A node with fewer rows is not split. A float is a fraction of all rows.
    min_samples_leaf : "auto", int or float
        The fewest rows in a leaf. "auto" is 5, or more on a large table.
    max_depth, max_leaf_nodes : int or None
        Limits on the tree. With `max_leaf_nodes` the splits that gain most are made first.
    shrinkage : "auto" or float
        How strongly each node's equation is held to its parent's. "auto" chooses on held-out
        rows. 0 gives ordinary least squares.
    prune : bool
        Remove the splits and the terms that do not help on held-out rows.
    guard : bool
        Hold inputs and predictions within a margin around the training data.
    cv : "auto", "ordered", "shuffled", a splitter, or a list of (train, test) positions
        The rows on which size, shrinkage, terms and intervals are chosen. "ordered" holds out
        stretches of time, and "shuffled" rows at random. "auto" notices rows in time order.
    robust : bool
        Set aside the rows whose target is no reading: a total, a fault code, a dead meter, or one
        of a few wild values. Also check new rows for a frozen or dead transmitter, and for an
        unusual combination. False keeps every row, and believes every reading.
    na_values : list, dict or None
        Codes that mean missing, such as [-200, "Bad"], in every column and the target; or by
        column, as in {"temp": [999]}, with the target under its name. They are part of the model.
        None takes those that `read_table` found, if X came from there.
    target_bounds : "auto", (low, high) or None
        Hold predictions and intervals within these; None is no bound. "auto" takes the lowest or
        highest target as a bound if many rows have exactly that value.
    slope_signs : dict or None
        The sign of a column's slope in every leaf, as in {"inlet_temp": +1, "ambient_temp": -1}.
        With lags it is the sign of the column's total gain.
    time : "auto", str or None
        The column that has each row's time. "auto" is an index of dates, or else the first column
        of them. None ignores dates.
    timezone : str or None
        The plant's clock, such as "Europe/Berlin". None is the data's own.
    calendar : "auto", None or list
        "auto" keeps the time of day, the day of the week and the season where they help on
        held-out time. A list names them: "hour", "weekday", "season". A model that has any needs
        the time of every row that it predicts.
    holidays : str, list of dates or None
        Public holidays, as an eighth kind of day: "DE" for a country, or "GB-ENG" for a region.
    lags : None, "auto" or dict
        "auto" finds the dead times and first-order lags that help. A dict gives a column "auto",
        a delay, (delay, time_constant) or a list of such pairs. Each length is a duration such as
        "7min", or a number of rows of the usual step. Every method then takes its rows oldest
        first, and a training row may lack its target.
    max_inputs : int, None or "all"
        The most columns that the model may use. Within that, a column is kept only if it earns its
        place, and one that is not kept need not be supplied. "all" keeps every column.
    continuous : list or None
        Columns in which the prediction may bend but never step. With a sign in `slope_signs`, it
        is monotone in the column over its whole range. With None, a curve replaces splits where it
        predicts better; an empty list allows no curve.
    categorical_features : list or None
        Columns of numbers to treat as categories: names, positions or a boolean mask.
    split_features, linear_features : list or None
        The only columns that may appear in rules, and in equations.
    n_jobs : int or None
        Threads to fit with; -1 uses every core. The model is the same for any number.
    random_state : int, RandomState or None
        Varies which rows are held out. With None, too, the same data gives the same model.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    n_leaves_ : int
    feature_importances_ : array of shape (n_features_in_,)
        Each column's share of the explained variation, through rules and equations.
    outliers_ : array of int
        The positions of the rows that were set aside because their target is no reading.
    model_ : Model
        The fitted tree and equations, as arrays.
    notes_ : dict
        JSON values that are saved with the model. A fit empties it.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200).reshape(-1, 1)
    >>> model = EMLRRegressor().fit(x, abs(x[:, 0]))
    >>> [(leaf.rule, round(leaf.coefficients["x0"], 3)) for leaf in model.leaves()]
    [('x0 <= 0', -1.0), ('x0 > 0', 1.0)]
    """

    def __init__(
        self,
        *,
        criterion: Literal["linear", "squared_error"] = "linear",
        min_samples_split: float = 2,
        min_samples_leaf: float | Literal["auto"] = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        shrinkage: float | Literal["auto"] = "auto",
        prune: bool = True,
        guard: bool = True,
        cv: Any = "auto",
        robust: bool = True,
        na_values: Sequence[float | str] | Mapping[Any, Any] | None = None,
        target_bounds: tuple[float | None, float | None] | Literal["auto"] | None = "auto",
        slope_signs: Mapping[Any, int | str] | None = None,
        time: str | int | None = "auto",
        timezone: str | tzinfo | None = None,
        calendar: Sequence[str] | Literal["auto"] | None = "auto",
        holidays: str | Collection[Any] | None = None,
        lags: Mapping[Any, Any] | Literal["auto"] | None = None,
        max_inputs: int | Literal["all"] | None = None,
        continuous: ColumnList | None = None,
        categorical_features: ColumnList | None = None,
        split_features: ColumnList | None = None,
        linear_features: ColumnList | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.shrinkage = shrinkage
        self.prune = prune
        self.guard = guard
        self.cv = cv
        self.robust = robust
        self.na_values = na_values
        self.target_bounds = target_bounds
        self.slope_signs = slope_signs
        self.time = time
        self.timezone = timezone
        self.calendar = calendar
        self.holidays = holidays
        self.lags = lags
        self.max_inputs = max_inputs
        self.continuous = continuous
        self.categorical_features = categorical_features
        self.split_features = split_features
        self.linear_features = linear_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def classic(cls, theta: int, **params: Any) -> Self:
        """The published method, unfitted: a node with fewer than `theta` rows is not split."""
        published: dict[str, Any] = {
            "criterion": "squared_error",
            "min_samples_split": theta,
            "min_samples_leaf": 1,
            "shrinkage": 0.0,
            "prune": False,
            "guard": False,
            "robust": False,
            "target_bounds": None,
            "time": None,
            "calendar": None,
        }
        return cls(**published | params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X of shape (n, columns) and y of shape (n,).

        A row with a weight of k counts k times in each sum of squares. `groups`, of shape (n,), is
        passed to a splitter in `cv` that needs it, such as `GroupKFold`.
        """
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        if groups is not None and (_is_dask(X) or not is_splitter):
            raise ValueError(
                "groups needs a splitter in cv, such as GroupKFold(), and X in memory."
            )
        calendar = partial(with_calendar, params=self.get_params())
        fitter = Fitter(self._read, calendar, self._fit_read, self.lags)
        if not _is_dask(X):
            data = replace(self._read(X, y, sample_weight), groups=groups)
            return self._adopt(appraise(fit_with_lags(data, fitter), data).model)
        from emlr_kit.batch import distributed

        if not (isinstance(self.cv, str | Integral) or hasattr(self.cv, "split")):
            raise ValueError("With Dask, cv must be a name or a splitter: the tree sees a sample.")
        parts = distributed.as_parts(X, y, sample_weight)
        seed = Settings.from_params(self.get_params(), 1).seed
        return self._adopt(distributed.fit_parts(parts, fitter, seed))

    def predict(self, X: Any) -> Floats:
        """Predictions of shape (n,). A DataFrame's columns are matched by name."""
        model = self.fitted_model()
        if _is_dask(X):
            return self._lazily(
                X, lambda rows, _: model.predict(rows), pd.Series(name="prediction", dtype=float)
            )
        return model.predict(model.columns.encode(self._table(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a label. The others still pass through the lags."""
        predictions = np.asarray(self.predict(X))
        codes = self.model_.target_codes
        targets, weights, _ = read_labels(y, sample_weight, len(predictions), codes, sparse=True)
        if not (labelled := weights > 0).any():
            raise ValueError("No row has both a target and a weight above zero, so none is scored.")
        scored = targets[labelled], predictions[labelled]
        from sklearn.metrics import r2_score  # slow to import, and no command needs it

        return float(r2_score(*scored, sample_weight=weights[labelled]))

    def apply(self, X: Any) -> Ints:
        """Each row's leaf, from 0 to `n_leaves_ - 1`, shape (n,)."""
        model = self.fitted_model()
        if _is_dask(X):
            return self._lazily(
                X, lambda rows, _: model.route(rows), pd.Series(name="leaf", dtype=np.int64)
            )
        return model.route(model.columns.encode(self._table(X)))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Lower and upper bounds, shape (n, 2), that hold this share of new targets.

        They miss equally often on both sides, and are wider where `status` is not "ok".
        """
        model = self.fitted_model()
        check_coverage(coverage)
        if _is_dask(X):
            meta = pd.DataFrame(columns=["lower", "upper"], dtype=float)
            return self._lazily(X, partial(_intervals, model, coverage), meta, examined=True)
        return _intervals(model, coverage, model.examine(self._table(X)), X)

    def status(self, X: Any) -> NDArray[np.str_]:
        """For each row: "ok", or the first of these that applies. Shape (n,).

        "out of range", "unseen category", "frozen input", "missing input", "unusual combination".
        A frozen input can be noticed only if the rows are dated, or the model has lags.
        """
        model = self.fitted_model()
        if _is_dask(X):
            meta = pd.Series(name="status", dtype=str)
            return self._lazily(X, partial(_status, model), meta, examined=True)
        return _status(model, model.examine(table := self._table(X)), table)

    def gains(self, coverage: float = 0.9) -> pd.DataFrame:
        """How far the target moves for one unit more of each input, once the plant has settled.

        There is a row for each `leaf` and `input`, or for each stretch of a curved input, from
        `above` to `up_to`. `gain` is the total over the input's lags, and `lower` and `upper` hold
        the true one with this chance. `delay` and `time_constant` are Timedeltas for a dated model,
        and otherwise rows. They have bounds too, such as `delay_lower`.
        """
        return gain_table(self.fitted_model(), coverage)

    def steady_state(self, X: Any) -> Floats:
        """The prediction once the plant has rested at each row, shape (n,). Use it for what-ifs.

        Each row stands alone, so they may come in any order. A zero is taken as meant.
        """
        model = self.fitted_model()
        if _is_dask(X):
            meta = pd.Series(name="steady_state", dtype=float)
            return cast(Floats, X.map_partitions(partial(_steady_series, model), meta=meta))
        return model.predict(encode_at_rest(model.columns, self._table(X)))

    def leaves(self) -> list[description.Leaf]:
        """Each leaf's rule and equation, with exact numbers."""
        model = self.fitted_model()
        return [description.describe_leaf(model, leaf) for leaf in range(model.n_leaves)]

    def inputs(self) -> pd.DataFrame:
        """The columns that the model uses, the most useful first.

        `error` is the mean absolute error on held-out rows with that input and those above it.
        `stand_ins` names unused columns that say the same.
        """
        model = self.fitted_model()
        unranked = [(name, np.nan, ()) for name in model.columns.required]
        chosen = list(model.input_choice.inputs) or unranked
        return pd.DataFrame(chosen, columns=["input", "error", "stand_ins"])

    def explain(self, row: Any) -> explanation.Explanation:
        """One row's path, and terms that add up to its prediction.

        With lags, pass the table up to the row, and its last row is explained.
        """
        model = self.fitted_model()
        columns, encoded = model.columns, None
        if columns.has_memory and len(getattr(row, "shape", ())) == 2 and len(row):
            row, encoded = row[-1:], columns.encode(row)[-1]
        columns.require(cells := columns.cells(row))
        return explanation.explain(model, cells, encoded)

    def summary(self, digits: int | None = 6) -> str:
        """The whole model as text. With `digits=None` its numbers are exact."""
        return description.summary(self.fitted_model(), digits)

    def save(self, path: PathLike) -> None:
        """Write a file for `emlr_kit.load`. If that fails, a file already there stays whole."""
        storage.write_archive(path, {"kind": "batch", **self.to_document()})

    def fitted_model(self) -> Model:
        """`model_`, or scikit-learn's error if there is none yet."""
        if "model_" not in self.__dict__:  # its check takes longer than predicting a row
            check_is_fitted(self)
        return self.model_

    def with_model(self, model: Model) -> Self:
        """A new estimator with these parameters and notes, that predicts as `model` does."""
        return type(self)(**self.get_params())._adopt(model, getattr(self, "notes_", None))

    def to_document(self) -> storage.Document:
        """The estimator's part of a model file."""
        model, params = self.fitted_model(), self.get_params()
        Settings.from_params(params, total_weight=1)  # so that no file is written that cannot open
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None  # its state moved on during the fit
        if not isinstance(self.cv, str):
            params["cv"] = "auto"  # a splitter is code, and splits fit only the rows they were for
        if isinstance(found := params["na_values"], FoundCodes):  # they may name other columns too
            known = (*model.columns.names, model.target)
            params["na_values"] = {name: found[name] for name in found if name in known}
        params["holidays"] = plain_holidays(params["holidays"])
        params["lags"] = with_texts(params["lags"])
        for name in ("slope_signs", "lags"):
            if isinstance(params[name], Mapping):
                params[name] = {str(key): value for key, value in params[name].items()}
        return {
            "parameters": storage.as_json(params),
            "notes": storage.as_json(self.notes_),
            "model": storage.model_document(model),
        }

    @classmethod
    def from_document(cls, saved: storage.Section) -> Self:
        estimator = cls(**saved.get("parameters", dict))
        if not isinstance(estimator.cv, str):
            raise saved.refuse("parameters/cv", "should be of type str")
        if isinstance(estimator.target_bounds, list):  # JSON has no tuples
            estimator.target_bounds = tuple(estimator.target_bounds)
        estimator.lags = with_tuples(estimator.lags)
        Settings.from_params(estimator.get_params(), total_weight=1)
        return estimator._adopt(
            storage.read_model(saved.section("model")), saved.get("notes", dict)
        )

    def onnx_converter(self) -> Any:
        """The hook by which skl2onnx converts a pipeline that ends in this estimator."""
        from emlr_kit.export.pipelines import convert

        return convert

    def onnx_shape_calculator(self) -> Any:
        from emlr_kit.export.pipelines import declare_outputs

        return declare_outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _repr_html_inner(self) -> Any:
        # scikit-learn builds both of its notebook reprs from this.
        if hasattr(self, "model_"):
            return lambda: description.summary_html(self.model_)
        return super()._repr_html_inner

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle

    def _read(
        self, X: Any, y: Any, sample_weight: Any, positions: Ints | None = None
    ) -> TrainingSet:
        params = self.get_params()
        data = read_training_set(Table(X), y, sample_weight, params, positions)
        return with_calendar(data, params)

    def _fit_read(self, data: TrainingSet) -> Fit:
        settings = Settings.from_params(self.get_params(), float(data.weight.sum()))
        with start_workers(self.n_jobs, self.verbose) as workers:
            return fit(data, settings, workers)

    def _lazily(self, X: Any, output: Any, meta: Any, examined: bool = False) -> NDArray[Any]:
        from emlr_kit.batch.distributed import by_partition

        reader = self.model_ if examined else self.model_.columns
        return cast(NDArray[Any], by_partition(X, reader, output, meta))

    def _adopt(self, model: Model, notes: dict[str, Any] | None = None) -> Self:
        names = model.columns.names
        clock = model.columns.clock
        importances = defaultdict(
            float, zip(model.columns.features, model.importances, strict=True)
        )
        for term in model.columns.terms:
            sources = term.sources or ([clock.name] if clock else [])
            for source in sources:
                importances[source] += importances[term.name] / len(sources)
        self.model_ = model
        self.notes_ = dict(notes or {})
        self.n_leaves_ = model.n_leaves
        self.outliers_ = model.outliers
        self.n_features_in_ = len(names)
        self.feature_importances_ = np.array([importances[name] for name in names])
        self.__dict__.pop("feature_names_in_", None)
        if model.columns.named:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def _table(self, X: Any) -> Table:
        table = Table(X)
        if not table.named and self.model_.columns.named:
            warnings.warn(  # in scikit-learn's words, which users' filters match
                f"X does not have valid feature names, but {type(self).__name__} was fitted with "
                "feature names",
                stacklevel=3,
            )
        return table


def _intervals(model: Model, coverage: float, examined: tuple[Floats, Doubts], _: Any) -> Floats:
    rows, doubts = examined
    return model.intervals(rows, coverage, doubts=doubts)


def _status(model: Model, examined: tuple[Floats, Doubts], X: Any) -> NDArray[np.str_]:
    rows, doubts = examined
    return np.array(STATUSES)[model.status(rows, model.columns.unseen(X), doubts=doubts)]


def _steady_series(model: Model, X: pd.DataFrame) -> pd.Series:
    return pd.Series(model.predict(encode_at_rest(model.columns, X)), X.index, name="steady_state")


def _is_dask(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and is_dask_dataframe(X)
