"""Deleting, pruning and restoring a swarm's history."""
