"""The embedding as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from dask import is_dask_collection
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, _fit_context
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from mtl.config import Embed
from mtl.embedding.learn import Evidence, learn
from mtl.embedding.project import project
from mtl.embedding.sources import Source
from mtl.errors import InputError
from mtl.model import Array
from mtl.runtime.runner import thread_runner

_FLOATS = [np.float64, np.float32]


class SideInfoLFDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Local Fisher discriminant analysis whose affinities come from side information (Marcos Alvarez et al. 2013).

    Parameters
    ----------
    n_components : int or "auto"
        Dimensions to keep, capped at the rank of the between-class scatter. "auto" chooses by validation.
    eta : float or "auto"
        Added to the diagonal of the within-class scatter. "auto" chooses by validation, in each column's own units.
    sigma : float or "auto"
        Width of the side affinity. "auto" is the median distance between side vectors, over the root of two.
    random_state : int, RandomState or None
        Seeds the validation sample, and the samples that stand in for all pairs in a large training set.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features_in_)
    eigenvalues_ : array of shape (n_components_,), descending
    eta_ : float
        The eta that was given or chosen. A chosen one is in each column's own units.
    sigma_ : float or None
        The width that was given or chosen; None without side information.
    """

    __metadata_request__fit: ClassVar = {"side": True}
    _parameter_constraints: ClassVar = {
        "n_components": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "eta": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "sigma": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        eta: float | str = "auto",
        sigma: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.eta = eta
        self.sigma = sigma
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, side: Any = None) -> Self:
        """Learn from NumPy or Dask `X`, labels `y`, and one dense or sparse side vector per row.

        A label of -1, NaN or None leaves its row out. Without `side` all affinities are 1, which is plain FDA.
        """
        if y is None:
            raise InputError("SideInfoLFDA requires y to be passed, but the target y is None")
        X = self._checked(X, reset=True, ensure_min_samples=2)
        labels = _codes(column_or_1d(y, warn=True))
        if side is not None:
            side = side.compute() if is_dask_collection(side) else side
            side = csr_array(check_array(side, accept_sparse="csr", dtype=np.float64, input_name="side"), copy=True)
            side.sum_duplicates()
            side.eliminate_zeros()
        for name, each in (("y", labels), ("side", side)):
            if each is not None and each.shape[0] != X.shape[0]:
                raise InputError(f"X has {X.shape[0]} rows, but {name} has {each.shape[0]}")
        method = "fda" if side is None else "lfda-side"
        settings = Embed.model_validate(
            {"method": method, "dimensions": self.n_components, "eta": self.eta, "sigma": self.sigma}
        )
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1))
        with thread_runner() as runner:
            source = Source(X, None if is_dask_collection(X) else runner)
            projection = learn(source, "euclidean", Evidence(X.shape[0], labels, side), settings, seed)
        self.components_ = np.asarray(projection.components)
        self.eigenvalues_ = np.array(projection.facts["eigenvalues"])
        self.eta_: float = float(projection.facts["eta"])
        self.sigma_: float | None = projection.facts["sigma"]
        self.n_components_ = self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Any:
        """`X @ components_.T`, lazily for a Dask array. No labels or side information are needed."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if not is_dask_collection(X):
            return _transform(X, self.components_)
        X = X.rechunk({1: -1})
        return X.map_blocks(_transform, self.components_, chunks=(X.chunks[0], (self.n_components_,)), meta=X._meta)

    def _checked(self, X: Any, reset: bool, **checks: Any) -> Any:
        """A Dask array's blocks are checked as they are read."""
        if not is_dask_collection(X):
            return validate_data(self, X, reset=reset, dtype=_FLOATS, **checks)
        if X.ndim != 2 or np.isnan(X.shape).any():
            raise InputError(f"X must have two dimensions of known size, not {X.shape}; see X.compute_chunk_sizes()")
        validate_data(self, X, reset=reset, skip_check_array=True)
        meta = np.empty((0, 0), X.dtype if X.dtype in _FLOATS else np.float64)
        return X.map_blocks(_checked_block, meta=meta)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _checked_block(block: Array) -> Array:
    return check_array(block, dtype=_FLOATS, ensure_min_samples=0, input_name="X")


def _transform(x: Array, components: Array) -> Array:
    return project(x, np.zeros(x.shape[1]), components).astype(x.dtype, copy=False)


def _codes(y: Array) -> Array:
    """Labels as codes, -1 for none. Beside a single other label, as in -1 and 1, -1 is a class."""
    given = (y == y) & (y != None) if y.dtype.kind in "fO" else np.ones(len(y), bool)  # noqa: E711
    check_classification_targets(y[given])
    classes, inverse = np.unique(y[given], return_inverse=True)
    codes = np.full(len(y), -1, np.int32)
    codes[given] = np.where((classes == -1)[inverse], -1, inverse) if len(classes) > 2 else inverse
    return codes
