"""Setting agent hosts up for swarm, undoing that, and checking it."""
