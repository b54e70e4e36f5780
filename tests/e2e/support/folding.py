"""Drives a daemon's folds and deletions. Its private tables tell when they are done."""

import contextlib
import signal
import sqlite3

from harness import wait_for


def value(daemon, sql, *arguments):
    with contextlib.closing(sqlite3.connect(daemon.db, timeout=30)) as db, db:
        row = db.execute(sql, arguments).fetchone()
    return row and row[0]


def reload(daemon):
    before = daemon.log().count("reloaded")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.log().count("reloaded") > before, "the reload")


def fold(daemon):
    """A reload starts a fold at once."""
    reload(daemon)
    pending = "SELECT 1 FROM blocks WHERE id > (SELECT folded_block FROM meta)"
    wait_for(lambda: not value(daemon, pending), "the fold")


def expire(daemon, what):
    """Has all records, minutes or hours deleted, and those that come later kept again."""
    left = {
        "records": "SELECT 1 FROM blocks",
        "minutes": "SELECT 1 FROM periods WHERE NOT hourly",
        "hours": "SELECT 1 FROM periods",
    }
    steps = list(left)[: list(left).index(what) + 1]
    fold(daemon)
    daemon.configure(**{f"keep_{step}": "1s" for step in steps})
    reload(daemon)
    for step in steps:
        wait_for(lambda step=step: not value(daemon, left[step]), f"the {step} to expire")
    daemon.configure()
    reload(daemon)


def damage_block(daemon, block):
    value(daemon, "UPDATE blocks SET data = randomblob(length(data)) WHERE id = ?", block)
