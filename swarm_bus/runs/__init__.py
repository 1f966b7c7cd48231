"""What a team has done: the report."""
