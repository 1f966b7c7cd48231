"""Bringing over what users have in other tools.

`skwad` converts a team file as it is read. `node_import` copies the swarms of the Node tool that
this one replaces, whose database `node_tool` reads.
"""
