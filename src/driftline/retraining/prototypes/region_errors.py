"""Detection of the regions in which the base model's error rate has risen."""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import xlogy

from driftline.arrays import FloatArray, IntArray, Vector
from driftline.state import State, is_in_range, require_valid

_RECENT_WINDOWS = 3  # in which a rise is tested for
_DECAY = 0.9  # of the windows before those
_MIN_G_STATISTIC = 16.0  # exceeded by chance once in 30,000 tests
_PRIOR_LABEL_COUNT = 10  # with which a region starts at the error rate of the whole stream
_LABELS, _ERRORS, _COST = range(3)


class ErrorRise(NamedTuple):
    """The error rate of the region in `slot` rose from `old_rate` to `new_rate`, `window_count` windows ago."""

    slot: int
    old_rate: float
    new_rate: float
    window_count: int


def _compute_log_likelihood(counts: FloatArray) -> FloatArray:
    labels, errors = counts[..., _LABELS], counts[..., _ERRORS]
    correct = np.maximum(labels - errors, 0)
    return xlogy(errors, errors) + xlogy(correct, correct) - xlogy(labels, labels)


def _compute_error_rate(counts: FloatArray) -> FloatArray:
    return counts[..., _ERRORS] / np.maximum(counts[..., _LABELS], 1e-9)


def _compute_g_statistic(recent: FloatArray, earlier: FloatArray) -> FloatArray:
    """Return the G statistic for a rise in the error rate from `earlier` to `recent`; zero for a fall."""
    separate = _compute_log_likelihood(recent) + _compute_log_likelihood(earlier)
    ratio = separate - _compute_log_likelihood(recent + earlier)
    return 2 * ratio * (_compute_error_rate(recent) > _compute_error_rate(earlier))


class RegionErrorsState(State):
    """The stored form of `RegionErrors`."""

    ids: Vector[np.int64]
    counts: FloatArray


class RegionErrors:
    """Each region's label and error counts: by window for recent ones, and with decay before those."""

    def __init__(self) -> None:
        self.ids: IntArray = np.zeros(0, np.int64)
        self._counts: FloatArray = np.zeros((0, _RECENT_WINDOWS + 1, 3))  # [region, window, count], newest first

    @property
    def nbytes(self) -> int:
        """The size of the counts."""
        return self._counts.nbytes

    def add_window(self, ids: IntArray, slots: IntArray, is_error: IntArray, costs: FloatArray) -> None:
        """Count a window of the regions `ids`: for each label, its entry in `slots`, `is_error` and `costs`."""
        counts = np.zeros((len(ids), _RECENT_WINDOWS + 1, 3))
        _, new_slots, old_slots = np.intersect1d(ids, self.ids, return_indices=True)
        counts[new_slots, 1:] = self._counts[old_slots, :-1]
        counts[new_slots, -1] += _DECAY * self._counts[old_slots, -1]
        counts[:, 0, _LABELS] = np.bincount(slots, minlength=len(ids))
        counts[:, 0, _ERRORS] = np.bincount(slots, is_error, len(ids))
        counts[:, 0, _COST] = np.bincount(slots, is_error * costs, len(ids))
        self.ids, self._counts = ids, counts

    def extract_rises(self) -> list[ErrorRise]:
        """Return the significant rises, the most significant first, and clear the counts behind them."""
        recent = np.cumsum(self._counts, axis=1)[:, :_RECENT_WINDOWS]
        earlier = self._counts.sum(axis=1, keepdims=True) - recent
        overall = np.maximum(earlier.sum(axis=0), 0)
        earlier = np.maximum(earlier, 0) + overall * np.minimum(1, _PRIOR_LABEL_COUNT / np.maximum(overall[:, :1], 1))
        statistics = _compute_g_statistic(recent, earlier)
        ranked_slots, rises = np.argsort(-statistics.max(axis=1), kind="stable").tolist(), []
        stale_slots = [slot for slot in ranked_slots if statistics[slot].max() > _MIN_G_STATISTIC]
        if not stale_slots and _compute_g_statistic(recent.sum(axis=0), overall).max() > _MIN_G_STATISTIC:
            stale_slots = ranked_slots[:1]  # the change spans regions, and this one shows it best
        for slot in stale_slots:
            index = int(statistics[slot].argmax())
            old_rate, new_rate = (float(_compute_error_rate(counts[slot, index])) for counts in (earlier, recent))
            rises.append(ErrorRise(slot, old_rate, new_rate, index + 1))
            self._counts[slot, : index + 1] = 0
        return rises

    def compute_loss_rates(self) -> FloatArray:
        """Return for each region, then for an unknown one, its recent label count and its mean cost for a label."""
        labels, _, cost = np.vstack([np.einsum("rwc,w->rc", self._counts, [1, 0.7, 0.5, 0.1]), [0, 0, 0]]).T
        return np.column_stack([labels, (cost + 0.5) / (labels + 1)])

    def discount_counts(self) -> None:
        """Clear the recent counts and discount the older ones, when a new base model is installed."""
        self._counts[:, :_RECENT_WINDOWS] = 0
        self._counts *= 0.3

    def export_state(self) -> RegionErrorsState:
        """Return the counts for a checkpoint."""
        return RegionErrorsState(self.ids, self._counts)

    @classmethod
    def from_state(cls, state: RegionErrorsState) -> Self:
        """Return the counts in `state`."""
        has_shape = state.counts.shape == (len(state.ids), _RECENT_WINDOWS + 1, 3)
        require_valid(has_shape and is_in_range(state.counts, 0, np.inf), "region error counts")
        errors = cls()
        errors.ids, errors._counts = state.ids, state.counts
        return errors
