"""The baselines. MOA and River are installed on first use, separately from Driftline, and run as child processes."""
