"""psutil's real macOS code, running on Linux over a stand-in for its C extension."""

import importlib
import sys
from pathlib import Path
from unittest import mock

import psutil

from swarm_bus.system import processes

BOOTED = 1_700_000_000


class Kernel:
    """Answers as macOS does, from /proc. A clock correction moves the boot time, and no other."""

    SIDL, SRUN, SSLEEP, SSTOP, SZOMB = "IRSTZ"

    class ZombieProcessError(Exception):
        pass

    def __init__(self):
        self.correction = 0
        self.withheld = {}
        """For a pid, the error that asking for its arguments or variables gives."""

    def __getattr__(self, unused):
        return mock.Mock()

    def boot_time(self):
        return float(BOOTED + self.correction)

    def proc_is_zombie(self, pid):
        return False

    def proc_kinfo_oneshot(self, pid):
        name, _, rest = self._read(pid, "stat").partition("(")[2].rpartition(")")
        fields = rest.split()
        ids = [0] * 6
        return int(fields[1]), *ids, int(fields[4]), BOOTED + int(fields[19]) / 100, fields[0], name

    def proc_cmdline(self, pid):
        return self._private(pid, "cmdline").rstrip("\0").split("\0")

    def proc_environ(self, pid):
        return self._private(pid, "environ")

    def _private(self, pid, name):
        if pid in self.withheld:
            raise self.withheld[pid]
        return self._read(pid, name)

    def _read(self, pid, name):
        try:
            return Path(f"/proc/{pid}/{name}").read_text()
        except FileNotFoundError:
            raise ProcessLookupError from None


def pretend(monkeypatch):
    """Make swarm, in this process, read processes as on macOS. Returns the kernel."""
    kernel = Kernel()
    with mock.patch.dict(sys.modules, {"psutil._psutil_osx": kernel}):
        monkeypatch.setattr(psutil, "_psplatform", importlib.import_module("psutil._psosx"))
    monkeypatch.setattr(processes, "sys", mock.Mock(platform="darwin"))
    return kernel
