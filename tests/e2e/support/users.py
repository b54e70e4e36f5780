"""Connects to a daemon as other users, which only root can do."""

import os
from contextlib import contextmanager

from wire import Control

ALICE, BOB, CAROL, OPERATORS = 61001, 61002, 61003, 61100


@contextmanager
def acting_as(uid, groups=()):
    """The kernel notes the effective ids of whoever connects."""
    own_groups = os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own_groups)


def ask(uid, daemon, filters=(), groups=(), **command):
    with acting_as(uid, groups), Control(daemon) as client:
        return client.ask(filters, **command)
