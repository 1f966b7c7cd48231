"""What each record does to this machine's rows. The caller holds the write lock.

Every machine applies the same records in the same order, its own among them, and so comes to the
same verdicts. No record names a path or a program, or is taken for the user's word.
"""

from swarm_bus.machines.applying import board, mail, members
from swarm_bus.machines.applying.origin import Origin
from swarm_bus.sharing import records

__all__ = ["Origin", "apply"]


def apply(origin: Origin, record: records.Record) -> bool:
    """Return False if the record has lost a race, and so has no effect."""
    match record:
        case records.Hello():
            members.take_hello(origin, record)
        case records.Farewell():
            members.take_farewell(origin)
        case records.Member():
            return members.take_claim(origin, record)
        case records.Departure():
            members.take_departure(origin, record.name)
        case records.Mail():
            mail.take(origin, record)
        case records.Receipt():
            mail.take_receipt(origin, record)
        case records.Board():
            return board.take(origin, record)
    return True
