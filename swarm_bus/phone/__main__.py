"""What any command starts for the phone. It becomes the relay, which acts as the person."""

from swarm_bus import plugins
from swarm_bus.launch import deputy
from swarm_bus.system import background

if __name__ == "__main__":
    background.serve(
        lambda _: plugins.PHONE_JOB, lambda worker: deputy.become(worker, "swarm_bus.phone.relay")
    )
