"""This build keeps the promises of every release in tests/releases."""

# Sanitizers: none

import gzip
import json
import os
from functools import partial

import pytest
import record
import releases
import wire
from clickhouse import servers
from google.protobuf.json_format import MessageToDict
from harness import SANITIZE, kprofctl, run
from releases import FREE, assert_answers, assert_kept, load
from wire import control, ingest

# These come from the connection, so a conversation that is played again has its own.
OF_THE_PEER = {"host", "pid", "uid", "user"}
# The node that filled the fleet has been silent ever since.
OF_THE_PRESENT = {"late_nodes", "missing_nodes", "complete_until"}


@pytest.fixture(params=sorted(releases.RELEASES.glob("*/symbols.txt")), ids=lambda p: p.parent.name)
def release(request):
    return request.param.parent


def understood(kind, data):
    """The messages of a conversation, none of whose fields may have become unknown."""
    for frame in releases.split_frames(bytes.fromhex(data)):
        message = kind.FromString(frame)
        message.DiscardUnknownFields()
        assert message.ByteSize() == len(frame)
        yield message


def merged(replies):
    """How an answer is cut into frames is no promise, and nor is the order of groups."""
    whole = control.Reply()
    for reply in replies:
        whole.MergeFrom(reply)
    whole.groups.sort(key=lambda group: (group.statistics.total_ns, group.statistics.count))
    return MessageToDict(whole, preserving_proto_field_name=True)


@pytest.fixture
def reopened(release, new_daemon):
    """A daemon on the release's database, which it migrates if need be."""
    daemon = new_daemon(**releases.settings())
    daemon.db.write_bytes(gzip.decompress((release / "store.db.gz").read_bytes()))
    return daemon.start()


def test_this_version_is_recorded():
    assert (releases.RELEASES / kprofctl("--version").stdout.split()[1] / "symbols.txt").exists()


def test_the_next_release_will_record_the_same_questions(release):
    assert set(load(release / "answers.json.gz")) <= set(record.QUESTIONS)


def test_its_database_opens_whole(release, reopened):
    answers = load(release / "answers.json.gz")
    assert_answers(answers, reopened.ctl)
    reopened.stop()
    assert_answers(answers, partial(kprofctl, "--db", reopened.db))
    if not SANITIZE:
        tables = load(release / "sql.json.gz")
        names = [name for name in tables if name != "functions"]
        assert_kept(tables, releases.sql_tables(reopened.db, names=names))


def test_its_control_conversations_are_served(release, reopened):
    conversations = load(release / "control.json.gz")
    assert conversations
    for conversation in conversations:
        with wire.Control(reopened) as client:
            old = iter(understood(control.Reply, conversation["answered"]))
            for request in understood(control.Request, conversation["sent"]):
                client.write(request)
                replies = [next(old)]
                while not replies[-1].HasField("coverage"):
                    replies.append(next(old))
                assert_kept(merged(replies), merged(client.replies()), where=str(request))


def test_its_orders_are_understood(release):
    conversations = load(release / "orders.json.gz")
    assert conversations
    for conversation in conversations:
        assert list(understood(control.Request, conversation["sent"]))
        assert list(understood(control.Reply, conversation["answered"]))


def test_its_clients_are_served(release, new_daemon):
    daemon = new_daemon(**releases.settings()).start()
    conversations = load(release / "clients.json.gz")
    assert conversations
    for conversation in conversations:
        assert list(understood(ingest.FromSource, conversation["sent"]))
        answered = list(understood(ingest.ToSource, conversation["answered"]))
        with wire.Connection(daemon.dir / "ingest/ingest.sock") as client:
            client.socket.sendall(bytes.fromhex(conversation["sent"]))
            assert client.read(ingest.ToSource).welcome.version == answered[0].welcome.version
            while client.read(ingest.ToSource).stored_batch != answered[-1].stored_batch:
                pass
    releases.wait_until_all_left(daemon)
    assert_answers(load(release / "answers.json.gz"), daemon.ctl, FREE | OF_THE_PEER)
    # An import belongs to a user, and root made this one.
    wanted = "already stored" if os.geteuid() == 0 else "imported"
    assert daemon.rows("import", release / "imported.json")[0]["result"] == wanted


def test_its_fleet_tables_are_read_whole(release):
    fleet = load(release / "fleet.json.gz")
    with servers(1) as (server,):
        server.start()
        for statement in fleet["sql"]:
            server.execute(statement, "latin-1")
        server.init()
        ask = partial(kprofctl, "--clickhouse", server.url)
        assert_answers(fleet["answers"], ask, FREE | OF_THE_PRESENT)


def test_its_symbols_are_exported(release):
    assert set((release / "symbols.txt").read_text().split()) <= set(releases.symbols())


def test_its_functions_structs_and_constants_are_unchanged(release):
    run("cc", f"-I{releases.INCLUDE}", "-Werror", "-fsyntax-only", "-xc", release / "api.txt")


def test_its_commands_flags_keys_metrics_variables_routes_and_python_names_exist(release, folder):
    current = releases.names(folder)
    for kind, owners in json.loads((release / "names.json").read_text()).items():
        assert owners, kind
        if kind in releases.NOT_IN_THIS_BUILD:
            continue
        for owner, names in owners.items():
            assert set(names) <= set(current[kind][owner]), owner
