"""Change detectors for one series of numbers."""

lazy from driftline.detectors.adwin import ADWIN
lazy from driftline.detectors.ddm import DDM
lazy from driftline.detectors.page_hinkley import PageHinkley

__all__ = ["ADWIN", "DDM", "PageHinkley"]
