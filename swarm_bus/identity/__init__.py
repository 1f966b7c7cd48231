"""Who is calling, and in which swarm."""
