"""Bringing over what users have in other tools."""
