"""The output files of an experiment."""

import polars as pl

from driftline.experiments import findings
from driftline.experiments.findings import Claim, Finding


def test_write_findings_records_verdicts_and_escapes_formulas(tmp_path):
    claims = [Claim("a", "b", holds) for holds in (True, False, None)]
    finding = Finding("T", "M", {"names": pl.DataFrame({"name": ["=1+1"]})}, claims=claims)
    assert findings.write_findings(tmp_path, "x", "X", "", [finding], 1).startswith("Of 2 claims tested, 1 hold")
    assert pl.read_csv(tmp_path / "x-claims.csv")["verdict"].to_list() == ["holds", "does not hold", "not judged"]
    assert pl.read_csv(tmp_path / "x-names.csv")["name"].to_list() == ["'=1+1"]
