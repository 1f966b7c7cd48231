"""NATS JetStream, which carries a swarm between machines. This needs the extra `nats`."""
