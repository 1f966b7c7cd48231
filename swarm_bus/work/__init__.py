"""What members do, built on delivery: joining, talking, and sharing out work."""
