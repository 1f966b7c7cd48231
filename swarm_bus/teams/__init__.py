"""Teams: their files, bringing them up, and merging their work."""
