"""A short run of the ARFF fuzzer."""

from fuzz.fuzz_arff import run_fuzzer


def test_mutated_arff_raises_only_driftline_errors():
    assert set(run_fuzzer(2)) == {"read", "rejected"}
