"""Confine this process and its children, for good and with no root.

Linux does it with Landlock (files and signals) and seccomp (the rest), and macOS with Seatbelt.
"""

import ctypes
import errno
import json
import os
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

PREFIXES = "/", "/usr", "/usr/local", "/opt/homebrew", sys.prefix, sys.base_prefix
IN_A_PREFIX = "bin", "lib", "lib64", "libexec", "pyvenv.cfg", "Cellar", "Python", "Resources"
SYSTEM_FILES = """/usr/share /nix/store /dev/random /dev/urandom /dev/zero /sys/devices/system/cpu
    /etc/fonts /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/apache2/mime.types /etc/passwd
    /proc/cpuinfo /proc/meminfo /proc/stat
    /Library/Fonts /System/Library /System/Volumes/Preboot/Cryptexes /var/db/dyld"""

# System calls that reach past the folder, and that Landlock does not see. With no `setsid` or
# `setpgid`, every child stays in the process group that the grader kills.
REFUSED_CALLS = """socket connect io_uring_setup setsid setpgid unshare truncate openat2 keyctl
    add_key request_key shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semctl
    mq_open memfd_create fallocate setpriority"""
SIGNAL_CALLS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open"
# These succeed and do nothing, so that `shutil.copy` still works inside the folder.
IGNORED_CALLS = """chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat
    futimesat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"""
NEWER_IGNORED_CALLS = 452, 463, 466, 469  # fchmodat2 and the like, which libseccomp may not know
DAC_OVERRIDE = 1 << 1

SEATBELT = """(version 1) (deny default)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow signal process-info* (target self) (target same-sandbox))
(allow sysctl-read (sysctl-name-regex #"^(hw|machdep|vm)[.]"))
(allow sysctl-read (sysctl-name-regex #"^kern[.](os|host|vers|max|argmax|usr|boot|proc[.]pid)"))
(allow file-read* file-map-executable (literal "/") {listed} {readable} {writable})
(allow file-write* {writable})
(when (defined? 'syscall-unix) (deny syscall-unix (syscall-number SYS_setsid SYS_setpgid)))"""


def python_files(packages: Iterable[Path], hidden: Sequence[Path]) -> list[Path]:
    """List what Python needs to read, with `packages` and without anything under `hidden`.

    A folder on `sys.path` counts only if pip installed into it. A checkout holds masters too.
    """
    installed = [Path(each) for each in sys.path if each and any(Path(each).glob("*.dist-info"))]
    system = [Path(prefix, name) for prefix in PREFIXES for name in IN_A_PREFIX]
    roots = {
        p.resolve() for p in [*system, *map(Path, SYSTEM_FILES.split()), *installed, *packages]
    }
    hidden = [path.resolve() for path in hidden]
    return [path for root in sorted(roots) for path in _without(root, hidden)]


def _without(root: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """Yield `root`, or its pieces if it holds a hidden folder, since Landlock can only allow."""
    if not any(path.is_relative_to(root) for path in hidden):
        yield from [root] if os.access(root, os.F_OK) else []
    elif root not in hidden:
        for child in root.iterdir():
            if not child.is_symlink():
                yield from _without(child, hidden)


def confine(readable: list[str], writable: list[str], most_bytes: int) -> None:
    """Allow only these paths. Raise OSError if this system cannot."""
    if sys.platform not in ("linux", "darwin"):
        raise OSError("this system has neither Landlock nor Seatbelt")
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # An import must see the names in a folder of `sys.path`, even if it may read only some.
    searched = [os.path.realpath(each) for each in sys.path]
    listed = [each for each in searched if any(path.startswith(each + "/") for path in readable)]
    if sys.platform == "linux":
        import pyseccomp  # type: ignore[import-untyped]

        _seccomp(pyseccomp, allow_signals=_landlock(readable, listed, [*writable, os.devnull]))
    else:
        _seatbelt(readable, listed, [*writable, os.devnull])


def _landlock(readable: list[str], listed: list[str], writable: list[str]) -> bool:
    """Restrict files. Return whether this kernel also keeps signals inside the sandbox."""
    from landlockpy import AccessFS, Ruleset, Scope

    read = AccessFS.READ_FILE | AccessFS.EXECUTE
    os.open("/proc/self", os.O_RDONLY)  # its rule lasts only while something holds it open
    with Ruleset(scoped=Scope.SIGNAL) as rules:
        for path in [*readable, "/proc/self"]:
            rules.allow_path(path, read | AccessFS.READ_DIR if Path(path).is_dir() else read)
        for path in listed:
            rules.allow_path(path, AccessFS.READ_DIR)
        for path in writable:
            write = read | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
            rules.allow_path(path, rules.handled_fs if Path(path).is_dir() else write)
        rules.restrict()
        return bool(rules.scoped)


def _seccomp(seccomp: Any, allow_signals: bool) -> None:
    if os.geteuid() == 0:  # of root's capabilities, keep only the one to open others' files
        version_3, capabilities = (ctypes.c_uint32 * 2)(0x20080522), (ctypes.c_uint32 * 6)()
        ctypes.CDLL(None).capget(version_3, capabilities)
        kept = capabilities[0] & DAC_OVERRIDE
        if ctypes.CDLL(None).capset(version_3, (ctypes.c_uint32 * 6)(kept, kept)):
            raise OSError("root's capabilities could not be given up")
    calls, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for name in REFUSED_CALLS.split():
        calls.add_rule(refuse, name)
    for call in [*IGNORED_CALLS.split(), *NEWER_IGNORED_CALLS]:
        calls.add_rule(seccomp.ERRNO(0), call)
    for name in [] if allow_signals else SIGNAL_CALLS.split():
        calls.add_rule(refuse, name, seccomp.Arg(0, seccomp.GT, 0))
    # Before Linux 6.2, Landlock lets an `open` that does not ask to write empty the file.
    for (name, place), mode in product([("open", 1), ("openat", 2)], [os.O_RDONLY, os.O_ACCMODE]):
        flags = seccomp.Arg(place, seccomp.MASKED_EQ, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode)
        calls.add_rule(refuse, name, flags)
    calls.add_rule(refuse, "prlimit64", seccomp.Arg(0, seccomp.NE, 0))  # another process's limits
    datagrams = seccomp.Arg(1, seccomp.MASKED_EQ, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
    calls.add_rule(refuse, "socketpair", datagrams)  # those can be sent to any address
    calls.load()


def _seatbelt(readable: list[str], listed: list[str], writable: list[str]) -> None:
    def each(kind: str, paths: list[str]) -> str:
        return " ".join(f"({kind} {json.dumps(path, ensure_ascii=False)})" for path in paths)

    profile = SEATBELT.format(
        readable=each("subpath", readable),
        listed=each("literal", listed),
        writable=each("subpath", writable),
    )
    error = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(profile.encode(), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"Seatbelt refused: {(error.value or b'').decode()}")
