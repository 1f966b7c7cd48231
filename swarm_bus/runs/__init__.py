"""Runs, which take a team from a request to its result, and reports of what it has done."""
