"""Getting stored mail in front of its reader, by the safest route that is open."""
