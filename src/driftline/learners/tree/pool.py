"""Block allocation and garbage collection. Kernels never free a block: they clear its reference."""

from driftline.arrays import FloatArray
from driftline.kernels import helper, inlined, kernel
from driftline.learners.tree import layout
from driftline.learners.tree.layout import HEADER_OFFSET, get_header, get_reference, get_tag


@inlined
def count_words(pool: FloatArray, block: int) -> int:
    """Return the size of `block`, or 0 if it is null."""
    return get_tag(pool, block - 1).word_count if block else 0


@inlined
def read_reference(pool: FloatArray, references: int, index: int) -> int:
    """Return the entry `index` of the block `references`, or null if it is out of range."""
    return get_reference(pool, references + index).offset if index < count_words(pool, references) else 0


@inlined
def can_allocate(pool: FloatArray, word_count: int) -> bool:
    """Return whether `word_count` more words fit in `pool`."""
    header = get_header(pool)
    return header.used_words + word_count <= header.word_limit


@helper
def resize_block(pool: FloatArray, block: int, kind: int, word_count: int) -> int:
    """Return a zero-padded copy of `block` of `kind` and `word_count`, or null at the memory limit."""
    if not can_allocate(pool, word_count + 1):
        return 0
    header = get_header(pool)
    start = header.used_words + 1
    header.used_words = start + word_count
    tag = get_tag(pool, start - 1)
    tag.kind, tag.word_count = kind, word_count
    copied_count = count_words(pool, block)
    for word in range(word_count):
        pool[start + word] = pool[block + word] if word < copied_count else 0.0
    return start


@inlined
def allocate_block(pool: FloatArray, kind: int, word_count: int) -> int:
    """Return a zeroed block of `kind` and `word_count`, or null at the memory limit."""
    return resize_block(pool, 0, kind, word_count)


@inlined
def is_collection_due(pool: FloatArray) -> bool:
    """Return whether the kernel must pause for garbage collection of `pool`."""
    header = get_header(pool)
    return header.used_words > header.gc_threshold or header.row_count == header.reactivation_row


@inlined
def _copy_block(pool: FloatArray, block: int, target: FloatArray, used_words: int) -> int:
    word_count = count_words(pool, block) + 1
    for word in range(word_count):
        target[used_words + word] = pool[block - 1 + word]
    return used_words + word_count


@kernel
def copy_reachable_blocks(pool: FloatArray, target: FloatArray) -> int:
    """Copy the blocks of `pool` that its header reaches to `target` (Cheney's algorithm), and return their size."""
    used_words = _copy_block(pool, HEADER_OFFSET, target, 0)
    block = HEADER_OFFSET
    while block <= used_words:
        tag = get_tag(target, block - 1)
        if layout.ENTRY_REFERENCES[tag.kind]:
            for entry in range(block, block + tag.word_count, layout.ENTRY_WORDS[tag.kind]):
                for field in range(layout.ENTRY_REFERENCES[tag.kind]):
                    reference = get_reference(target, entry + field)
                    if reference.offset:
                        source_block, reference.offset = reference.offset, used_words + 1
                        used_words = _copy_block(pool, source_block, target, used_words)
        block += tag.word_count + 1
    get_header(target).used_words = used_words
    return used_words
