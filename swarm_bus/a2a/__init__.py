"""A2A: agents elsewhere as members, and members as agents for callers elsewhere."""
