"""Operators on boxes: the public functions and the call that they share."""
