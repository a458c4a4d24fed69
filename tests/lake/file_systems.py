"""File systems that each lack something. Each is a function that takes a way to set an attribute."""

import errno
import os
import stat
import sys


def _refusing(code, real=None, when=lambda *_: True):
    def call(*args):
        if when(*args):
            raise OSError(code, os.strerror(code))
        return real(*args)

    return call


def _no_locks(patch):
    for name in ("flock", "lockf", "fcntl") if "fcntl" in sys.modules else ():
        patch(sys.modules["fcntl"], name, _refusing(errno.ENOLCK))


def _no_links(patch):
    for name in ("link", "symlink"):
        patch(os, name, _refusing(errno.EPERM))


def _no_folder_flush(patch):
    patch(os, "fsync", _refusing(errno.EINVAL, os.fsync, lambda file: stat.S_ISDIR(os.fstat(file).st_mode)))


def _each_folder_a_mount(patch):
    for name in ("link", "rename", "replace"):
        crosses = lambda old, new: os.path.dirname(old) != os.path.dirname(new)  # noqa: E731
        patch(os, name, _refusing(errno.EXDEV, getattr(os, name), crosses))


def _nothing(patch):
    for lack in (_no_locks, _no_folder_flush, _each_folder_a_mount, _no_links):
        lack(patch)


LACKS = {
    "locks": _no_locks,
    "links": _no_links,
    "flushing a folder": _no_folder_flush,
    "renames across folders": _each_folder_a_mount,
    "everything": _nothing,
}
