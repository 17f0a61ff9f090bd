"""Metrics of predictions, overall and by window, and the result types that hold them."""
