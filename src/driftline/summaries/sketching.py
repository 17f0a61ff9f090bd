"""Dimensionality reduction: random projection, random column subsets and incremental PCA."""

import copy
import math
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from driftline.arrays import FloatArray, IntArray, Matrix, Vector
from driftline.config import Config, describe_setting
from driftline.errors import InputError
from driftline.kernels import kernel
from driftline.kernels.numerics import draw_uniforms
from driftline.state import Count, require_valid
from driftline.summaries.base import SeedSetting, Summary, SummaryState
from driftline.summaries.sampling import select_lowest

_SIGN_STREAM, _COLUMN_STREAM = 6, 7  # identifiers of independent random streams
_BLOCK_ROW_COUNT = 512  # the rows in one SVD update


def _to_matrix(rows: ArrayLike, width: int | None = None) -> FloatArray:
    try:
        matrix = np.require(np.atleast_2d(np.asarray(rows, np.float64)), requirements=["C", "W", "A"])
    except (TypeError, ValueError) as error:
        raise InputError(f"rows must be numeric: {error}.") from None
    if matrix.ndim > 2 or width not in (None, matrix.shape[1]):
        raise InputError(f"rows must have the shape (row_count, {width or 'column_count'}); got {matrix.shape}.")
    return matrix


@kernel
def _multiply_centred(rows: FloatArray, centre: FloatArray, matrix: FloatArray, product: FloatArray) -> None:
    for row in range(len(product)):
        for column in range(len(matrix)):
            value = rows[row, column] - centre[column]
            if math.isfinite(value):
                for component in range(product.shape[1]):
                    product[row, component] += value * matrix[column, component]


def project_rows(rows: FloatArray, centre: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return (`rows` - `centre`) @ `matrix`, omitting missing values. Unlike BLAS, rounding ignores the batch size."""
    product = np.zeros((len(rows), matrix.shape[1]))
    _multiply_centred(_to_matrix(rows, len(matrix)), centre, np.ascontiguousarray(matrix), product)
    return product


class ReductionConfig(Config, frozen=True):
    """The settings of every dimensionality reduction."""

    size: Annotated[int, Meta(ge=1, le=10_000), describe_setting("The number of output columns.")]


class RandomMapConfig(ReductionConfig, frozen=True):
    """The settings of a random dimensionality reduction. They determine it, so it has no `update` or `merge`."""

    seed: SeedSetting = 0


class RandomProjection(Summary[RandomMapConfig, SummaryState]):
    """Multiplies rows by a matrix of random signs (Achlioptas, 2003).

    A squared distance has a relative error above e with probability under 2 exp(-size (e²/4 - e³/6)).
    """

    def build_matrix(self, width: int) -> FloatArray:
        """Return the projection matrix for `width` input columns, of shape (`width`, `size`)."""
        size = self.config.size
        draws = draw_uniforms(self.config.seed, _SIGN_STREAM, np.arange(width * size)).reshape(width, size)
        return np.where(draws < 0.5, -1.0, 1.0) / math.sqrt(size)

    def transform(self, rows: ArrayLike) -> FloatArray:
        """Return the projection of `rows`, which is one row or a matrix. A missing value counts as zero."""
        matrix = _to_matrix(rows)
        projected = project_rows(matrix, np.zeros(matrix.shape[1]), self.build_matrix(matrix.shape[1]))
        return projected[0] if np.ndim(rows) == 1 else projected


class RandomSubset(Summary[RandomMapConfig, SummaryState]):
    """Selects `size` columns uniformly at random."""

    def columns(self, width: int) -> IntArray:
        """Return the ascending indices of the selected columns, out of `width`."""
        return select_lowest(draw_uniforms(self.config.seed, _COLUMN_STREAM, np.arange(width)), self.config.size)

    def transform(self, rows: ArrayLike) -> FloatArray:
        """Return the selected columns of `rows`, which is one row or a matrix."""
        matrix = _to_matrix(rows)
        selected = matrix[:, self.columns(matrix.shape[1])]
        return selected[0] if np.ndim(rows) == 1 else selected


class IncrementalPCAState(SummaryState):
    """The stored form of an `IncrementalPCA`."""

    sketch: Matrix[np.float64]
    buffered_rows: Matrix[np.float64]
    centre: Vector[np.float64]
    sketched_row_count: Count
    truncation_error: Annotated[float, Meta(ge=0)]


class IncrementalPCA(Summary[ReductionConfig, IncrementalPCAState]):
    """The first `size` principal components (Ross and others, 2008), from a sketch of rank 2 `size` + 10."""

    def _initialize_state(self) -> None:
        # Rows are buffered until a block is full, so that the result does not depend on the batch size.
        self._sketch = self._buffered_rows = np.zeros((0, 0))
        self._centre, self._sketched_row_count, self._truncation_error = np.zeros(0), 0, 0.0

    @property
    def count(self) -> int:
        """The number of complete rows taken."""
        return self._sketched_row_count + len(self._buffered_rows)

    @property
    def mean(self) -> FloatArray:
        """The mean of each column."""
        return self._copy_flushed()._centre

    @property
    def components(self) -> FloatArray:
        """A unit row for each component, with its largest entry positive; zero rows beyond the data's rank."""
        directions = self._copy_flushed()._sketch[: self.config.size]
        norms = np.linalg.norm(directions, axis=1)
        directions = directions[norms > 1e-10 * norms.max(initial=0)]
        components = np.zeros((self.config.size, len(self._centre)))
        for component, direction in zip(components, directions, strict=False):
            component[:] = direction / np.linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])
        return components

    @property
    def variances(self) -> FloatArray:
        """The variance along each component."""
        variances = (self._copy_flushed()._sketch[: self.config.size] ** 2).sum(axis=1) / max(self.count, 1)
        return np.pad(variances, (0, self.config.size - len(variances)))

    @property
    def error(self) -> float:
        """The maximum underestimate of the variance along any direction."""
        return self._copy_flushed()._truncation_error / max(self.count, 1)

    def update(self, rows: ArrayLike) -> None:
        """Add `rows`, which is one row or a matrix. A row with a missing value is skipped."""
        matrix = self._prepare_rows(rows)
        matrix = np.concatenate([self._buffered_rows, matrix[(np.abs(matrix) < 1e100).all(axis=1)]])
        stop = len(matrix) - len(matrix) % _BLOCK_ROW_COUNT
        for start in range(0, stop, _BLOCK_ROW_COUNT):
            self._add_block(matrix[start : start + _BLOCK_ROW_COUNT])
        self._buffered_rows = matrix[stop:].copy()

    def merge(self, other: Self) -> None:
        """Add the rows that `other` summarizes."""
        self._validate_merge(other)
        if other.count:
            other = other._copy_flushed()
            self._update_sketch(self._prepare_rows(other._sketch), other._centre, other._sketched_row_count)
            self._truncation_error += other._truncation_error

    def transform(self, rows: ArrayLike) -> FloatArray:
        """Return the projection of `rows` on the components. A missing value counts as its column's mean."""
        if not self.count:
            raise InputError("transform requires count > 0; call update with a row that has no missing value first.")
        flushed = self._copy_flushed()
        projected = project_rows(_to_matrix(rows), flushed._centre, flushed.components.T)
        return projected[0] if np.ndim(rows) == 1 else projected

    def _prepare_rows(self, rows: ArrayLike) -> FloatArray:
        """Return `rows` as a matrix. Its width sets that of an empty sketch, and must equal that of any other."""
        matrix = _to_matrix(rows, len(self._centre) if self.count else None)
        if not self.count:
            self._sketch = self._buffered_rows = np.zeros((0, matrix.shape[1]))
            self._centre = np.zeros(matrix.shape[1])
        return matrix

    def _copy_flushed(self) -> Self:
        """Return a copy whose sketch includes the buffered rows."""
        flushed = copy.copy(self)
        flushed._buffered_rows = self._buffered_rows[:0]
        if len(self._buffered_rows):
            flushed._add_block(self._buffered_rows)
        return flushed

    def _add_block(self, rows: FloatArray) -> None:
        mean = rows.mean(axis=0)
        self._update_sketch(rows - mean, mean, len(rows))

    def _update_sketch(self, centred_rows: FloatArray, mean: FloatArray, row_count: int) -> None:
        total_count, shift, rank = self._sketched_row_count + row_count, mean - self._centre, 2 * self.config.size + 10
        mean_correction = math.sqrt(self._sketched_row_count * row_count / total_count) * shift
        stacked = np.vstack([self._sketch, centred_rows, mean_correction])
        _, singular_values, directions = np.linalg.svd(stacked, full_matrices=False)
        self._sketch = singular_values[:rank, None] * directions[:rank]
        self._centre, self._sketched_row_count = self._centre + shift * row_count / total_count, total_count
        self._truncation_error += float(singular_values[rank:].max(initial=0)) ** 2

    def _restore_state(self, state: IncrementalPCAState) -> None:
        arrays = state.sketch, state.buffered_rows, state.centre
        require_valid(len({array.shape[-1] for array in arrays}) == 1, "sketch width")
        require_valid([np.isfinite(array).all() for array in arrays], "sketch values")
