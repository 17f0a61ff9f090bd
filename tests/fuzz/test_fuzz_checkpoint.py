"""A short run of the checkpoint fuzzer."""

from fuzz.fuzz_checkpoint import (
    FORMAT_1_SAMPLES,
    GENERATED_SAMPLES,
    MIGRATED_SAMPLES,
    build_checkpoint,
    run_checkpoint,
    run_fuzzer,
)
from support.checkpoints import read_document


def test_unmutated_samples_have_their_format_and_run():
    """The fuzzer would count a sample that its own input cannot continue as rejected, whatever the mutation."""
    for sample in (*GENERATED_SAMPLES, *FORMAT_1_SAMPLES, *MIGRATED_SAMPLES):
        assert read_document(build_checkpoint(sample))["driftline_format"] == sample.file_format
        run_checkpoint(build_checkpoint(sample), sample)


def test_mutated_checkpoints_are_rejected_or_run():
    outcomes = run_fuzzer(range(500))
    for file_format in (1, 2):
        assert outcomes[file_format, "failed"] == 0
        assert outcomes[file_format, "rejected"] > 50
        assert outcomes[file_format, "ran"] > 20
