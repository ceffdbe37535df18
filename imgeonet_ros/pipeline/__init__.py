"""Frames in, boxes out: a slow and a fast stage, run in lockstep offline and on threads live."""
