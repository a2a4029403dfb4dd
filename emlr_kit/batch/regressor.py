"""The scikit-learn estimator."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from emlr_kit.batch.fitting import Fit, fit
from emlr_kit.batch.inputs import read_training_set
from emlr_kit.batch.settings import Settings
from emlr_kit.batch.workers import start_workers
from emlr_kit.core import description, explanation, storage
from emlr_kit.core.arrays import Floats, Ints
from emlr_kit.core.files import PathLike
from emlr_kit.core.model import Model
from emlr_kit.core.tables import Table

ColumnList = Sequence[str] | Sequence[int] | Sequence[bool]


class EMLRRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regression tree with a linear equation in each leaf. It needs no tuning or scaling.

    X may be a NumPy array or a pandas or Polars DataFrame, with missing values and with text,
    categorical or boolean columns. Columns of dates or times are left out. With a Dask DataFrame
    the tree is grown on a sample, the leaves are fitted to every row, and predictions are lazy.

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
        rows, and 0 gives ordinary least squares.
    prune : bool
        Remove the splits and the terms that do not help on held-out rows.
    guard : bool
        Hold inputs and predictions within a margin around the training data.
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
        }
        return cls(**published | params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n, columns) and y of shape (n,). A weight of k is k equal rows."""
        if not is_dask_dataframe(X):
            return self._adopt(self._fit(X, y, sample_weight).model)
        from emlr_kit.batch import distributed

        parts = distributed.as_parts(X, y, sample_weight)
        sample = distributed.draw_sample(parts, Settings.from_params(self.get_params(), 1).seed)
        return self._adopt(distributed.fit_leaves_on_all(self._fit(*sample), parts))

    def predict(self, X: Any) -> Floats:
        """Predictions of shape (n,). A DataFrame's columns are matched by name."""
        model = self._current_model()
        if is_dask_dataframe(X):
            return self._lazily(X, "predict", pd.Series(name="prediction", dtype=float))
        return model.predict(model.columns.encode(X))

    def apply(self, X: Any) -> Ints:
        """Each row's leaf, from 0 to `n_leaves_ - 1`, shape (n,)."""
        model = self._current_model()
        if is_dask_dataframe(X):
            return self._lazily(X, "apply", pd.Series(name="leaf", dtype=np.int64))
        return model.route(model.columns.encode(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Lower and upper bounds, shape (n, 2), that hold this share of new targets."""
        model = self._current_model()
        half_widths = model.half_widths(coverage)
        if is_dask_dataframe(X):
            meta = pd.DataFrame(columns=["lower", "upper"], dtype=float)
            return self._lazily(X, "predict_interval", meta, coverage=coverage)
        rows = model.columns.encode(X)
        leaves = model.route(rows)
        return model.predict(rows, leaves)[:, None] + half_widths[leaves, None] * [-1.0, 1.0]

    def leaves(self) -> list[description.Leaf]:
        """Each leaf's rule and equation, with exact numbers."""
        model = self._current_model()
        return [description.describe_leaf(model, leaf) for leaf in range(model.n_leaves)]

    def explain(self, row: Any) -> explanation.Explanation:
        """One row's path, and terms that add up to its prediction."""
        model = self._current_model()
        cells = model.columns.cells(row)
        model.columns.require(cells)
        return explanation.explain(model, cells)

    def summary(self, digits: int | None = 6) -> str:
        """Rules and equations as text. With `digits=None` the coefficients are exact."""
        return description.summary(self._current_model(), digits)

    def save(self, path: PathLike) -> None:
        """Write a file for `emlr_kit.load`. If that fails, a file already there stays whole."""
        header, arrays = self._pack()
        storage.write_archive(path, {"kind": "batch", "batch": header}, arrays)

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

    def _fit(self, X: Any, y: Any, sample_weight: Any = None) -> Fit:
        params = self.get_params()
        data = read_training_set(Table(X), y, sample_weight, params)
        settings = Settings.from_params(params, float(data.weight.sum()))
        with start_workers(self.n_jobs, self.verbose) as workers:
            return fit(data, settings, workers)

    def _lazily(self, X: Any, method: str, meta: Any, **arguments: Any) -> NDArray[Any]:
        from emlr_kit.batch.distributed import by_partition

        frozen = self._holding(self.model_)  # a later fit must not change what is computed
        return cast(
            NDArray[Any], by_partition(X, partial(getattr(frozen, method), **arguments), meta)
        )

    def _adopt(self, model: Model, notes: dict[str, Any] | None = None) -> Self:
        names = model.columns.names
        importances = dict(zip(model.columns.features, model.importances, strict=True))
        self.model_ = model
        self.notes_ = dict(notes or {})
        self.n_leaves_ = model.n_leaves
        self.n_features_in_ = len(names)
        self.feature_importances_ = np.array([importances.get(name, 0.0) for name in names])
        self.__dict__.pop("feature_names_in_", None)
        if model.columns.named:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def _holding(self, model: Model) -> Self:
        """A new estimator with these parameters, fitted as `model` is."""
        return type(self)(**self.get_params())._adopt(model, self.notes_)

    def _current_model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _pack(self) -> tuple[storage.Header, storage.Arrays]:
        model, arrays = storage.pack_model(self._current_model())
        return {"params": self._plain_params(), "model": model, "notes": self.notes_}, arrays

    def _plain_params(self) -> dict[str, Any]:
        params: dict[str, Any] = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None  # its state moved on during the fit
        return params

    @classmethod
    def _unpack(cls, header: storage.Header, arrays: storage.Arrays) -> Self:
        return cls(**header["params"])._adopt(
            storage.unpack_model(header["model"], arrays), header["notes"]
        )
