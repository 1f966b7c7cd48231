"""`swarm web`: the page and its HTTP API. `web_access` says who may use them."""
