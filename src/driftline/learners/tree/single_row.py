"""The fast path for one dict. Passing nine arrays costs more than the row, so a kernel gets a descriptor's address."""

import numpy as np

from driftline.arrays import AnyArray, FloatArray
from driftline.data.dict_reader import DictEncoder, read_dict
from driftline.data.row_batch import LEARN, PREDICT
from driftline.data.schema import Schema
from driftline.kernels import inlined
from driftline.kernels.decorators import Kernel
from driftline.kernels.records import view_array
from driftline.learners.tree.layout import SCRATCH_ROW_COUNT

NOT_ENCODED, PAUSED = -3, -2  # the row needs the general path; it was learned, and garbage collection is due
POOLS, _NUMBERS, _CODES, _LABELS, _WEIGHTS, _STEPS, PREDICTIONS, _VOTES, _SCRATCH = range(9)
_TREE_COUNT, _WORD_COUNT, _NUMERIC_COUNT, _NOMINAL_COUNT, _CLASS_COUNT, _SCRATCH_WIDTH, _ENCODER, _LENGTH = range(9, 17)


class SingleRowBuffers:
    """The descriptor and buffers with which `row_kernel` runs on `pools` and `scratch`, for rows of `schema`.

    It keeps alive the arrays whose addresses are in the descriptor. The model discards it when it replaces one.
    """

    __slots__ = ("address", "arrays", "call", "codes", "labels")

    def __init__(self, row_kernel: Kernel, schema: Schema, pools: FloatArray, scratch: FloatArray) -> None:
        encoder, votes = DictEncoder(schema), np.zeros(len(schema.classes))
        arrays: list[AnyArray] = [pools, *encoder.batch, np.zeros(1, np.int64), np.zeros(1, np.int32), votes, scratch]
        sizes = *pools.shape, *schema.shape, len(votes), scratch.shape[1], encoder.descriptor_address
        descriptor = np.array([*(array.ctypes.data for array in arrays), *sizes], np.int64)
        self.arrays, self.address = [*arrays, descriptor, encoder], descriptor.ctypes.data
        self.call = row_kernel.compile("int64(int64, int64, int64, float64)")  # bypasses Numba's dispatcher
        self.labels = [*schema.classes.values, None]
        self.codes = {label: code for code, label in enumerate(schema.classes.values)}


@inlined
def encode_row(address: int, row: int) -> bool:
    """Encode the dict with the id `row` into the buffers at `address`. Return False if it needs the general path."""
    return read_dict(view_array(address, (_LENGTH,), np.int64)[_ENCODER], row)


@inlined
def build_arguments(address: int, label: int, weight: float) -> tuple[AnyArray, ...]:
    """Return a schedule kernel's arguments from `address`: to learn `label`, or to predict if `weight` is 0."""
    descriptor = view_array(address, (_LENGTH,), np.int64)
    labels = view_array(descriptor[_LABELS], (1,), np.int32)
    weights = view_array(descriptor[_WEIGHTS], (1,), np.float64)
    steps = view_array(descriptor[_STEPS], (1,), np.int64)
    predictions = view_array(descriptor[PREDICTIONS], (1,), np.int32)
    labels[0], weights[0], steps[0], predictions[0] = label, weight, LEARN if weight > 0 else PREDICT, label
    pools = view_array(descriptor[POOLS], (descriptor[_TREE_COUNT], descriptor[_WORD_COUNT]), np.float64)
    numbers = view_array(descriptor[_NUMBERS], (1, descriptor[_NUMERIC_COUNT]), np.float64)
    codes = view_array(descriptor[_CODES], (1, descriptor[_NOMINAL_COUNT]), np.int32)
    probabilities = view_array(descriptor[_VOTES], (0, descriptor[_CLASS_COUNT]), np.float64)
    scratch = view_array(descriptor[_SCRATCH], (SCRATCH_ROW_COUNT, descriptor[_SCRATCH_WIDTH]), np.float64)
    return pools, numbers, codes, labels, weights, steps, predictions, probabilities, scratch


@inlined
def reset_votes(address: int) -> tuple[FloatArray]:
    """Return the zeroed vote buffer of the descriptor at `address`."""
    descriptor = view_array(address, (_LENGTH,), np.int64)
    votes = view_array(descriptor[_VOTES], (1, descriptor[_CLASS_COUNT]), np.float64)
    for label in range(votes.shape[1]):
        votes[0, label] = 0.0
    return (votes,)  # without reference counting, Numba cannot return a bare array
