"""Incremental classifiers, each of which is one compiled loop over a schedule."""
