"""Keeping Ctrl-C and its kin from cutting a clean-up short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def undisturbed() -> Iterator[None]:
    """Pass over the signals that would raise `KeyboardInterrupt` in the block."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():  # no other gets them
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.default_int_handler:
                    signal.signal(number, lambda *_: None)  # SIG_IGN would pass to children
                    undo.callback(signal.signal, number, signal.default_int_handler)
        yield
