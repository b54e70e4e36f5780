"""Reaching ClickHouse, making its tables, and expiring them."""

# Sanitizers: address

import json
import os
import re
import shutil
import time

import pytest
from clickhouse import TABLES, Port, servers, wait_sent
from harness import KPROFCTL, KPROFD, ROOT, kprofctl, run, wait_for
from scraping import Page
from sending import assert_fleet_is_exact, fleet_status, records_in, wait_failing, work
from wire import HOUR, MINUTE, store

DAY = 24 * HOUR
TLS = """<https_port>{port}</https_port><openSSL><server>
<certificateFile>{folder}/cert.pem</certificateFile><privateKeyFile>{folder}/key.pem</privateKeyFile>
<verificationMode>none</verificationMode><loadDefaultCAFile>false</loadDefaultCAFile>
</server></openSSL>"""


def make_certificate(folder, address):
    run(
        *["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", "/CN=kprof test"],
        *["-newkey", "rsa:2048", "-addext", f"subjectAltName=IP:{address}"],
        *["-keyout", folder / "key.pem", "-out", folder / "cert.pem"],
    )
    return folder / "cert.pem"


@pytest.fixture(scope="module")
def running_server():
    with servers(1) as (server,):
        server.https = Port()
        server.certificate = make_certificate(server.folder, "127.0.0.1")
        server.configure([server], TLS.format(port=server.https.number, folder=server.folder))
        yield server.start()


def fleet_admin(server, *words):
    result = kprofctl("fleet", *words, "--clickhouse", server.url, "--format", "json")
    return json.loads(result.stdout)["rows"][0]


def test_a_daemon_waits_for_init_which_is_safe_to_repeat(server, new_daemon):
    daemon = new_daemon(clickhouse=server.url).start()
    store(daemon, work(1), job="a")
    wait_failing(daemon, "run 'kprofctl fleet init'")
    assert "Days kept: 14 of minutes, and 400 of hours." in daemon.ctl("fleet", "init").stdout
    assert_fleet_is_exact(server, [daemon], 300)
    fleet_admin(server, "init", "--keep-minutes", "3d")
    assert fleet_admin(server, "init", "--keep-hours", "52w") == {
        "keep_minutes_ns": 3 * DAY,
        "keep_hours_ns": 364 * DAY,
        "dropped_partitions": 0,
    }
    assert records_in(server) == 300


def test_tables_of_another_version_are_left_alone(server, new_daemon):
    server.init().execute(f"INSERT INTO kprof.settings VALUES (0, {2**63}, 2, 1, 1)")
    server.execute("DROP TABLE kprof.busy")
    wait_failing(new_daemon(clickhouse=server.url).start(), "tables have version 2")
    for action in ("init", "expire"):
        refusal = kprofctl("fleet", action, "--clickhouse", server.url, status=1)
        assert "tables have version 2" in refusal.stderr
    assert server.rows("EXISTS TABLE kprof.busy") == [[0]]


def test_credentials_come_from_a_file_that_can_be_replaced(server, new_daemon, folder):
    secret = folder / "credentials"
    daemon = new_daemon(clickhouse=server.init().url, clickhouse_credentials=secret).start()
    store(daemon, work(1), job="a")
    for text, reason in [
        (None, f"cannot read ClickHouse's credentials in {secret}: No such file"),
        ("hunter2\n", "must hold one line of the form USER:PASSWORD"),
        ("writer:hunter2\n", "Wrong password"),
        ("reader:letmein", "readonly"),
    ]:
        if text:
            secret.write_text(text)
        assert "hunter2" not in wait_failing(daemon, reason)
    assert records_in(server) == 0
    secret.write_text("writer:s3cret: word\r\n")
    assert_fleet_is_exact(server, [daemon], 300)
    assert "hunter2" not in daemon.log()
    server.init("--clickhouse-credentials", secret)


def test_credentials_that_every_user_can_read_are_pointed_out(server, new_daemon, folder):
    secret = folder / "credentials"
    secret.write_text("default:\n")
    for mode, is_open in ((0o640, False), (0o644, True)):
        secret.chmod(mode)
        daemon = new_daemon(clickhouse=server.url, clickhouse_credentials=secret).start()
        daemon.ctl("status")
        assert (f"{secret} is open to every user" in daemon.log()) == is_open


def test_https_is_verified(server, new_daemon, folder):
    url = f"https://127.0.0.1:{server.https.number}"
    stranger = make_certificate(folder, "127.0.0.1")
    for flags in [
        [url],
        [url, "--clickhouse-ca", stranger],
        [url.replace("127.0.0.1", "localhost"), "--clickhouse-ca", server.certificate],
    ]:
        assert "certificate" in kprofctl("fleet", "init", "--clickhouse", *flags, status=1).stderr
    assert server.rows("EXISTS TABLE kprof.rollups") == [[0]]

    kprofctl("fleet", "init", "--clickhouse", url, "--clickhouse-ca", server.certificate)
    wait_failing(new_daemon(clickhouse=url).start(), "certificate")
    daemon = new_daemon(clickhouse=url, clickhouse_ca=server.certificate).start()
    store(daemon, work(1), job="a")
    assert_fleet_is_exact(server, [daemon], 300)


def age_rows(server, job, days):
    """Makes the fleet's rows of a job look as if they had arrived that long ago."""
    source = server.value(f"SELECT source FROM kprof.sources WHERE job = '{job}'")
    then_ns = time.time_ns() - days * DAY
    server.execute(
        "INSERT INTO kprof.periods SELECT node, source, hourly, start_ns, period, version + 1,"
        f" {then_ns}, first_ns, until_ns, lacks_minutes, damaged, losses FROM kprof.periods"
        f" WHERE source = {source}"
    )
    server.execute("OPTIMIZE TABLE kprof.periods FINAL")


def jobs_in(server, hourly):
    sql = f"SELECT DISTINCT job FROM kprof.rollups WHERE hourly = {hourly} ORDER BY job"
    return [job for (job,) in server.rows(sql)]


def test_old_data_expires_by_its_arrival_and_leaves_a_note(server, new_daemon):
    daemon = new_daemon(clickhouse=server.init().url).start()
    today_ns = time.time_ns() // DAY * DAY
    ages = {"ancient": 500, "imported": 1000, "last month": 30, "last week": 7}
    for job, days in ages.items():
        store(daemon, work(1, 10, start=today_ns - days * DAY), job=job)
    daemon.stop()
    for job in ("ancient", "last month", "last week"):
        age_rows(server, job, ages[job])

    assert fleet_admin(server, "expire")["dropped_partitions"] == 3
    assert jobs_in(server, hourly=0) == ["imported", "last week"]
    assert jobs_in(server, hourly=1) == ["imported", "last month", "last week"]
    for table in ("busy", "periods"):
        assert server.value(f"SELECT uniqExact(source, hourly) FROM kprof.{table}") == 5
    era = (today_ns - 500 * DAY) // (32 * DAY)
    assert server.value(f"SELECT count() FROM kprof.names WHERE era = {era}") == 0
    assert server.rows("SELECT cause, from_ns, until_ns FROM kprof.holes ORDER BY cause, id") == [
        ["hours", era * 32 * DAY, (era + 1) * 32 * DAY],
        ["minutes", today_ns - 500 * DAY, today_ns - 499 * DAY],
        ["minutes", today_ns - 30 * DAY, today_ns - 29 * DAY],
    ]

    fleet_admin(server, "init", "--keep-minutes", "3d")
    other = new_daemon(clickhouse=server.url).start()
    wait_for(lambda: "dropped 1 old partition" in other.log(), "a daemon to expire the minutes")
    assert jobs_in(server, hourly=0) == ["imported"]


def test_sources_expire_once_their_hours_have(server):
    server.init().execute(
        "INSERT INTO kprof.sources (source, era, sent_ns) VALUES"
        f" (1, 1, 5), (2, 2, 5), (3, 3, {time.time_ns()})"
    )
    server.execute(
        f"INSERT INTO kprof.periods (source, hourly, arrival_ns) VALUES (2, 1, {time.time_ns()})"
    )
    fleet_admin(server, "expire")
    assert server.rows("SELECT source FROM kprof.sources ORDER BY source") == [[2], [3]]


def test_a_store_that_joins_later_sends_all_that_it_has(server, new_daemon):
    daemon = new_daemon().start()
    store(daemon, work(1), job="a")
    stored_ns = time.time_ns()
    assert fleet_status(daemon)["fleet_lag_ns"] is None
    assert "this daemon has no fleet" in daemon.ctl("fleet", "init", status=2).stderr
    daemon.stop()
    plain, down = daemon.command(), Port()
    daemon.command = lambda: [*plain, "--clickhouse", f"http://127.0.0.1:{down.number}"]
    for _ in range(2):
        daemon.start()
        assert time.time_ns() - stored_ns < fleet_status(daemon)["fleet_lag_ns"] < 5 * MINUTE
        daemon.stop()
    daemon.command = lambda: [*plain, "--clickhouse", server.init().url]
    assert_fleet_is_exact(server, [daemon.start()], 300)


def test_a_private_daemon_sends_nothing(server, folder):
    command = [KPROFD, "--private", "--db", folder / "db", "--dir", folder / "run"]
    assert run(*command, "--clickhouse", server.init().url, input="").stdout == "ready\n"
    assert [server.value(f"SELECT count() FROM kprof.{table}") for table in TABLES] == [0] * 8


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_a_user_cannot_change_the_tables_with_the_daemons_credentials(server, new_daemon, folder):
    daemon = new_daemon(clickhouse=server.init().url).start()
    wait_sent(daemon)
    command = [shutil.copy(KPROFCTL, folder), "--dir", daemon.dir, "fleet"]
    for words in (["init", "--keep-hours", "1s"], ["expire"]):
        refusal = run(*command, *words, user=4242, group=4242, extra_groups=[], status=1)
        assert "only root and the daemon's admin_group" in refusal.stderr
    assert fleet_admin(server, "expire")["keep_hours_ns"] == 400 * DAY


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("fleet", "fleet needs init|expire"),
        ("fleet status", "one of init, expire and nodes"),
        ("fleet init --keep-hours 0s", "'0s' is not a length of time"),
        ("fleet expire --keep-hours 1d", "is set by 'kprofctl fleet init'"),
        ("fleet init --clickhouse-ca x", "need --clickhouse URL"),
        ("fleet init --clickhouse {url} --db x", "neither --dir nor --db"),
        ("clear --all --clickhouse {url}", "cannot take --clickhouse"),
        ("fleet init --clickhouse {address}", "must be a URL such as"),
        ("fleet init --clickhouse http://me:hunter2@{address}", "credentials go in a file"),
        ("fleet init --clickhouse {url}/?password=hunter2", "credentials go in a file"),
    ],
)
def test_wrong_usage_is_named_and_no_password_is_repeated(words, reason):
    port = Port()
    address = f"127.0.0.1:{port.number}"
    refusal = kprofctl(*words.format(url=f"http://{address}", address=address).split(), status=2)
    assert reason in refusal.stderr
    assert "hunter2" not in refusal.stderr


def test_the_manual_names_every_table_and_metric(server, new_daemon):
    manual = (ROOT / "docs/operate/fleet.md").read_text()
    daemon = new_daemon(clickhouse=server.init().url, metrics="127.0.0.1:0").start()
    tables = [name for (name,) in server.rows("SHOW TABLES FROM kprof")]
    metrics = re.findall(r"# TYPE (kprof_fleet_\w+)", Page(daemon).text)
    of_copy = ["rollups_by_job", "by_job_view", "by_job_copied"]
    assert sorted(tables) == sorted([*TABLES, *of_copy, "settings", "policy"]) and len(metrics) == 3
    assert [name for name in tables + metrics if f"`{name}`" not in manual] == []
