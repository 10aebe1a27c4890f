"""Locks that a forked process finds free, with what they guard in a consistent state.

A fork copies only the thread that forks, so a lock that another thread holds would stay held for
ever. Here a fork first waits for every lock, and both processes release them after it.
"""

import os
import threading
import weakref

_locks: weakref.WeakSet[threading.Lock] = weakref.WeakSet()
_registry = threading.Lock()
_held: list[threading.Lock] = []


def fork_safe_lock() -> threading.Lock:
    """A new lock. Do not ask for one while holding another."""
    lock = threading.Lock()
    with _registry:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    _registry.acquire()
    _held.append(_registry)
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    held = _held[::-1]
    _held.clear()
    for lock in held:
        lock.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
