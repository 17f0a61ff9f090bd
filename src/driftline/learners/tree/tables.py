"""One nominal feature at one node: a hash table from category to a weight for each class.

Its size depends on the number of categories at the node, not on their codes. The header is followed by the class
totals, then the slots. A slot is a key (the code plus one, or zero if empty) and a weight for each class.
"""

import numpy as np

from driftline.arrays import FloatArray
from driftline.kernels import helper, inlined
from driftline.kernels.records import build_record_accessor
from driftline.kernels.simd import LANES, create_one_hot, load, maximum, store
from driftline.learners.tree.layout import TABLE_BLOCK, get_header
from driftline.learners.tree.pool import allocate_block

# `class_capacity` is a multiple of LANES.
TABLE = np.dtype([("class_capacity", "i8"), ("slot_count", "i8"), ("category_count", "f8")])
TOTALS_OFFSET = 3
get_table, get_key = build_record_accessor(TABLE), build_record_accessor(np.dtype([("key", "i8")]))


@inlined
def locate_slot(pool: FloatArray, table: int, slot: int) -> int:
    """Return the offset of the key of `slot` in `table`. Its weights follow the key."""
    class_capacity = get_table(pool, table).class_capacity
    return table + TOTALS_OFFSET + class_capacity + slot * (class_capacity + 1)


@inlined
def find_slot(pool: FloatArray, table: int, code: int) -> int:
    """Return the offset of the slot of `code` in `table`, or of the empty slot where it would be inserted."""
    slot, mask = code ^ code >> 7, get_table(pool, table).slot_count - 1
    while True:
        offset = locate_slot(pool, table, slot & mask)
        key = get_key(pool, offset).key
        if key == code + 1 or key == 0:
            return offset
        slot += 1


@helper
def _grow_table(pool: FloatArray, table: int, class_index: int) -> int:
    """Return a copy of `table` with capacity for another category and `class_index`; null at the memory limit."""
    class_capacity, slot_count = class_index - class_index % LANES + LANES, LANES
    old = get_table(pool, table)
    if table:
        class_capacity = max(class_capacity, old.class_capacity)
        slot_count = old.slot_count * (2 if 4 * (old.category_count + 1) > 3 * old.slot_count else 1)
    word_count = TOTALS_OFFSET + class_capacity + slot_count * (class_capacity + 1)
    grown = allocate_block(pool, TABLE_BLOCK, word_count) if 4 * word_count < get_header(pool).word_limit else 0
    if not grown:
        return 0
    new = get_table(pool, grown)
    new.class_capacity, new.slot_count = class_capacity, slot_count
    if table:
        new.category_count = old.category_count
        for old_index in range(old.class_capacity):
            pool[grown + TOTALS_OFFSET + old_index] = pool[table + TOTALS_OFFSET + old_index]
        for slot in range(old.slot_count):
            source = locate_slot(pool, table, slot)
            if get_key(pool, source).key:
                target = find_slot(pool, grown, get_key(pool, source).key - 1)
                for word in range(old.class_capacity + 1):
                    pool[target + word] = pool[source + word]
    return grown


@helper
def _insert_category(pool: FloatArray, table: int, code: int, class_index: int) -> int:
    """Return `table` or a larger copy, with a slot for `code` and `class_index`; null at the memory limit."""
    header = get_table(pool, table)
    if not table or class_index >= header.class_capacity or 4 * (header.category_count + 1) > 3 * header.slot_count:
        table = _grow_table(pool, table, class_index)
    if table:
        slot = get_key(pool, find_slot(pool, table, code))
        get_table(pool, table).category_count += slot.key == 0
        slot.key = code + 1
    return table


@inlined
def add_weight(pool: FloatArray, table: int, code: int, class_index: int, weight: float) -> int:
    """Add `weight`, which may be negative, for `code` and `class_index`. Return `table`, which may have moved."""
    slot = find_slot(pool, table, code) if table else 0
    if not table or get_key(pool, slot).key == 0 or class_index >= get_table(pool, table).class_capacity:
        updated = _insert_category(pool, table, code, class_index) if weight > 0 else 0
        if not updated:
            return table
        table, slot = updated, find_slot(pool, updated, code)
    # The next prediction loads whole vectors, and store forwarding stalls after a scalar store.
    first, change = class_index & -LANES, create_one_hot(class_index & LANES - 1, weight)
    store(pool, slot + 1 + first, maximum(load(pool, slot + 1 + first) + change, 0.0))
    store(pool, table + TOTALS_OFFSET + first, maximum(load(pool, table + TOTALS_OFFSET + first) + change, 0.0))
    return table
