"""Sending, asking, answering, and looking back."""
