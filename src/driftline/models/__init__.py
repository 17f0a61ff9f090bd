"""The model protocol, the common classifier interface, and the parts that wrap a user's estimator."""
