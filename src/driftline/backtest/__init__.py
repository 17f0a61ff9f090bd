"""Replays of labelled streams, and comparisons of models on them."""
