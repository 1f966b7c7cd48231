"""The background process that keeps a swarm's work from stopping silently.

On each tick, `watch` gathers the facts, the pure `rules` decide what to do, and `loop` does it.
Whatever a supervisor has done is in the store, so one that is killed is simply started again.
"""
