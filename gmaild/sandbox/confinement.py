"""Takes from a worker all that a parser does not need: files by Landlock, and system calls by seccomp."""

import ctypes
import errno
import fcntl
import os
import struct
import sys
import zoneinfo
from collections.abc import Iterator
from pathlib import Path

_SYSTEM_FILES = "/lib /lib64 /usr/lib /usr/lib64 /etc/ld.so.cache /usr/share/fonts /usr/local/share/fonts"
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # Landlock's system calls, on every architecture
_READ_FILE, _READ_FOLDER, _EVERY_ACCESS = 1 << 2, 1 << 3, (1 << 13) - 1
_NO_NEW_PRIVILEGES = 38
_ALLOW, _REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
_NO_SUCH_CALL = 0x50000 | errno.ENOSYS
_CLONE_THREAD = 0x10000
_MASKED_EQUAL, _LOW_HALF = 7, 0xFFFFFFFF
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SYSTEM_CALLS = """read readv pread64 write writev lseek close getdents64 getcwd readlink readlinkat access faccessat
    faccessat2 stat lstat fstat newfstatat statx brk mmap munmap mremap mprotect madvise futex sched_yield getrandom
    clock_gettime clock_nanosleep gettimeofday getrusage getpid gettid getuid geteuid getgid getegid uname sysinfo
    sched_getaffinity rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    set_robust_list rseq"""


def readable_paths() -> Iterator[Path]:
    """Lists all that a worker may read. Of a checkout, which may hold secrets, that is only its packages."""
    yield from map(Path, [*_SYSTEM_FILES.split(), *zoneinfo.TZPATH, f"{sys.base_prefix}/lib"])
    for folder in (Path(entry).absolute() for entry in sys.path):
        is_installation = folder.name in ("site-packages", "dist-packages") or (folder / "os.py").exists()
        yield from [folder] if is_installation else (file.parent for file in folder.glob("*/__init__.py"))


def confine() -> list[str]:
    """Returns the names of the mechanisms that this machine lacks."""
    if sys.platform != "linux":
        return ["Landlock", "seccomp"]
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    applied = {"Landlock": _restrict_files(libc), "seccomp": _restrict_system_calls()}
    return [name for name, is_applied in applied.items() if not is_applied]


def _restrict_files(libc: ctypes.CDLL) -> bool:
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("=Q", _EVERY_ACCESS), ctypes.c_size_t(8), 0)
    if ruleset < 0:
        return False
    for path in filter(os.path.exists, readable_paths()):
        handle = os.open(path, os.O_PATH)
        access = _READ_FILE | _READ_FOLDER if path.is_dir() else _READ_FILE
        libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", access, handle), 0)
        os.close(handle)
    is_restricted: bool = libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted


def _restrict_system_calls() -> bool:
    try:
        seccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        return False
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_REFUSE))

    def allow(name: str, argument: int = 0, mask: int = 0, value: int = 0) -> None:
        condition = struct.pack("=IIQQ", argument, _MASKED_EQUAL, mask, value)
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        seccomp.seccomp_rule_add_array(rules, _ALLOW, number, 1 if mask else 0, condition)

    for name in _SYSTEM_CALLS.split():
        allow(name)
    allow("open", 1, _WRITING, 0)
    allow("openat", 2, _WRITING, 0)
    # The reader of old Office files starts a thread. A filter cannot see clone3's flags, so libc is sent to clone.
    allow("clone", 0, _CLONE_THREAD, _CLONE_THREAD)
    seccomp.seccomp_rule_add_array(rules, _NO_SUCH_CALL, seccomp.seccomp_syscall_resolve_name(b"clone3"), 0, None)
    allow("prlimit64", 0, _LOW_HALF, 0)  # its own limits only
    for name in ("kill", "tgkill"):
        allow(name, 0, _LOW_HALF, os.getpid())
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL):  # F_SETOWN could aim a signal at the daemon
        allow("fcntl", 1, _LOW_HALF, command)
    return bool(seccomp.seccomp_load(rules) == 0)
