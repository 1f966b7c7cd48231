"""What a command in a linked swarm says to the other machines. `machines/` carries it there."""
