"""Streams, components and assertions that several test modules share."""
