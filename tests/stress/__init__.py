"""Many senders, readers, hooks and couriers over real tmux panes, while things go wrong."""
