"""Queries on the events of a result, a monitor or a model."""


def filter_events(source, kind):
    """Return the events of `source` that have the given `kind`."""
    return [event for event in source.events if event.kind == kind]
