"""Alerts and runs' ends on the person's phone, and their answers back, through an ntfy server."""
