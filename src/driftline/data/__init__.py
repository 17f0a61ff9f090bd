"""Encoding of users' values as arrays. No code below the encoder sees a string or a frame."""
