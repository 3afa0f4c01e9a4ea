"""Hands an idle worker on from one test's daemon to the next, since starting one takes longer than most tests."""

import sys

from gmaild.sandbox import process

_START, _END = process.Process, process.Worker.end
_USUAL = (process._BOOT, sys.executable)
_spare = []


def _is_usual():
    return (process._BOOT, sys.executable) == _USUAL


def _start():
    if _spare and _is_usual():
        return _spare.pop()
    started = _START()
    started.is_usual = _is_usual()
    return started


def _end(worker):
    if worker.unanswered or not worker.process.is_usual or worker.process.popen.poll() is not None:
        return _END(worker)
    worker._requests.transport.abort()
    return _spare.append(worker.process)


def reuse(monkeypatch):
    monkeypatch.setattr(process, "Process", _start)
    monkeypatch.setattr(process.Worker, "end", _end)


def end_all():
    while _spare:
        _spare.pop().end()
