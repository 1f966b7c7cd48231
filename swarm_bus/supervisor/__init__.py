"""The background process that keeps a swarm's work from stopping silently.

Each tick, `watching` gathers `facts`, the pure `rules` turn them into a `plan`, and `acting`
carries that out. Whatever it has done is in rows, so one that is killed is simply started again.
"""
