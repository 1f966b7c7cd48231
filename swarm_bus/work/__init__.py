"""Sharing out work: tasks and leases."""
