from swarm_bus.cli import main

main()
