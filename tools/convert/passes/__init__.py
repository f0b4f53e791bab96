"""Rewrites of the lowered program, one in each file. `pipeline` puts them in order."""
