"""The experiments of the two papers that Driftline builds on, as `driftline reproduce` runs them."""
