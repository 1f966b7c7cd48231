"""Whole swarms' stored history: deleting, restoring, pruning and importing it."""
