"""The memory layout of a tree's pool.

A pool is one flat array of 8-byte words, filled with blocks. A block is a tag, then entries of one kind. A reference is
the offset of a block's first entry, and 0 is null. Each block has exactly one owner, and an entry's references precede
its other fields, which is all that the garbage collector needs to know.
"""

import numpy as np

from driftline.arrays import FloatArray
from driftline.kernels import inlined
from driftline.kernels.records import Record, build_record_accessor, build_record_dtype

MAX_DEPTH = 200

TAG = np.dtype([("kind", "i4"), ("word_count", "i4")])

# Copied from the model's config; config.py and the learners describe them.
FLOAT_SETTINGS = ("grace", "log_inverse_delta", "tie", "feature_share", "warning", "drift")
INTEGER_SETTINGS = ("uses_gini", "leaves", "pre_prune", "drop_poor", "max_depth", "seed", "check_every")
LEAF_PREDICTORS = ("majority", "bayes", "adaptive")  # the setting `leaves` is an index into this
MAJORITY, BAYES, ADAPTIVE = range(3)

HEADER = build_record_dtype(
    root=int,
    detector=int,  # floats: a forest tree's ADWIN for drift; that of its root is for warnings
    used_words=int,  # the offset of the first free word
    gc_threshold=int,  # the kernel pauses for garbage collection once `used_words` exceeds this
    word_limit=int,  # an allocation beyond this fails
    is_full=int,  # the memory limit allows no more nodes
    reactivation_row=int,  # the `row_count` at which inactive nodes are next ranked
    row_count=int,  # of the rows learned
    evicted_count=int,  # of the learned rows that have left the sliding window
    created_node_count=int,  # including those that have been freed
    recent_error=float,
    total_weight=float,  # of the rows before resampling
    unit_weight=float,  # the weight that counts as one observation in the Hoeffding bound
    next_step=int,  # the index at which a paused schedule resumes
    **dict.fromkeys(FLOAT_SETTINGS, float),
    **dict.fromkeys(INTEGER_SETTINGS, int),
)

NODE = build_record_dtype(
    children=int,  # references, one for each branch
    classes=int,  # CLASS entries, in order of first occurrence at this node
    tables=int,  # references, one for each nominal feature
    dropped_flags=int,  # floats: 1 for each feature that is no longer a split candidate
    alternate=int,  # a subtree that may replace this one; in an alternate, the next alternate
    detector=int,  # floats: an ADWIN over this subtree's errors
    split_type=int,
    column=int,  # among the numeric or the nominal features, according to `split_type`
    split_value=float,  # the threshold, or the category
    default_branch=int,  # the branch for missing and unknown values
    weight=float,  # inherited weight included
    last_attempt_weight=float,  # the weight at the last split attempt
    bayes_advantage=float,  # the weight that naive Bayes predicted correctly, minus that of the majority
    is_inactive=int,  # it counts classes, but keeps no feature statistics
    depth=int,
    row_count=int,  # of the rows in its feature statistics
    observed_weight=float,  # the weight of those rows
    merit=float,  # of its split
    node_id=int,
    first_row=int,  # the first row that its class weights count
    first_statistics_row=int,  # the first row that its feature statistics count
    last_check_row=int,  # the row at which its split was last re-evaluated
    # Of an alternate, compared with the subtree that it may replace:
    advantage=float,  # the difference in correct predictions
    trial_count=float,  # the number of rows compared
    best_advantage=float,  # the highest advantage per row at any check
)
LEAF, THRESHOLD, EQUALS, MULTIWAY = range(4)

CLASS = build_record_dtype(
    gaussians=int,  # floats; see gaussians.py
    label=int,
    weight=float,
    inherited_weight=float,  # the part of `weight` that was estimated from the parent's split
    peak_density=float,  # the squared density at the mean is peak_density * 2**peak_exponent
    peak_exponent=float,
)

REFERENCE = build_record_dtype(offset=int)

# For each kind of block: the dtype of an entry, and its number of leading references.
BLOCK_KINDS = ((HEADER, 2), (NODE, 6), (CLASS, 1), (REFERENCE, 1), (np.dtype("f8"), 0), (np.dtype("f8"), 0))
HEADER_BLOCK, NODE_BLOCK, CLASS_BLOCK, REFERENCE_BLOCK, FLOAT_BLOCK, TABLE_BLOCK = range(len(BLOCK_KINDS))
ENTRY_WORDS = tuple(entry.itemsize // 8 for entry, _ in BLOCK_KINDS)
ENTRY_REFERENCES = tuple(references for _, references in BLOCK_KINDS)
NODE_WORDS, CLASS_WORDS = ENTRY_WORDS[NODE_BLOCK], ENTRY_WORDS[CLASS_BLOCK]
HEADER_OFFSET = 1

# The rows of the scratch array. A feature's index there is 2 * column, plus one if it is nominal.
ROW, SCORES, MERITS, SPLIT_TYPES, SPLIT_VALUES, EVICTED_ROW, SCRATCH_ROW_COUNT = range(7)

get_tag, get_node, get_class_entry, get_reference = map(build_record_accessor, (TAG, NODE, CLASS, REFERENCE))
_get_header_record = build_record_accessor(HEADER)


@inlined
def get_header(pool: FloatArray) -> Record:
    """Return the header record of `pool`."""
    return _get_header_record(pool, HEADER_OFFSET)
