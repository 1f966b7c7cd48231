"""One swarm on many machines: the link, which publishes this one's outbox and applies the log."""
