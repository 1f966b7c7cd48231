"""A member's life from joining to leaving, and what can be seen of it meanwhile."""
