"""Google over loopback HTTP, for the demo, the tests and the benchmarks. It shares no code with the daemon."""

from gmaild.simulator.server import Simulator

__all__ = ["Simulator"]
