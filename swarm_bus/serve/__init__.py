"""`swarm serve`: every member as an A2A agent, at /agents/SWARM/NAME/."""
