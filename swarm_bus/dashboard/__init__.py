"""`swarm watch`: one screen on which to follow a swarm. It marks nobody's mail read."""
