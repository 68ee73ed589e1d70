"""Sliding, adaptive and global windows: the public functions and their plans."""
