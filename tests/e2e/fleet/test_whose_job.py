"""Slurm's arrays, Kubernetes' namespaces and users, on a node and in the fleet alike."""

# Sanitizers: address

import csv
import json
import os
import pwd
import shlex
from contextlib import ExitStack
from functools import partial

import pytest
from clickhouse import wait_sent
from client import CLIENT, only, start_client
from engines import ENGINES, running
from harness import LIBKPROF, SANITIZE, Daemon, can_unshare, run, wait_for
from nights import Fault, Night
from scraping import gpu, page_with
from step_streams import MILLISECOND, in_a_row, made_up_step
from users import ALICE, acting_as
from wire import EPOCH, SECOND, Source, store

pytestmark = pytest.mark.skipif(not can_unshare(), reason="needs root and namespaces")

SLUID = "sEKNKTV3WPV500"
ODD = "x' OR '1'='1"


def task(array, number):
    return {"SLURM_ARRAY_JOB_ID": str(array), "SLURM_ARRAY_TASK_ID": str(number)}


def namespace(name):
    return {"POD_NAMESPACE": name}


# Source i has 2^i launches, so a count says which sources an answer has. As in Slurm, the last task
# of the array has the array's own id.
SOURCES = [
    ("18", task(17, 1)),
    ("19", task(17, 10)),
    ("17", task(17, 11)),
    ("170", {"SLURM_JOB_SLUID": SLUID}),
    ("sweep", task(30, 0)),
    ("sweep", task(30, 1)),
    ("train", namespace("red")),
    ("train", namespace("blue")),
    ("train", {}),
    ("train", namespace(ODD)),
]


def fill(daemon):
    for i, (job, labels) in enumerate(SOURCES):
        records = [{"start": EPOCH + 10 * n, "duration": 5, "device": 0} for n in range(2**i)]
        store(daemon, records, [gpu(i)], job=job, rank=0, labels=labels)


def spans(*seconds):
    return [{"start": EPOCH + at * SECOND, "duration": SECOND, "device": 0} for at in seconds]


def fill_users(daemon):
    """Alice has two processes on GPU 20 at once, which she uses again much later, and GPU 21."""
    for pid, (number, seconds) in enumerate([(20, (0, 3)), (20, (3, 5)), (20, (90,)), (21, (0,))]):
        with acting_as(ALICE):
            source = Source(daemon, job="owned", imported=True, host="n", pid=pid)
        source.finish(spans(*seconds), devices=[{**gpu(number), "ordinal": 0}])
    store(daemon, spans(1, 9), [{**gpu(20), "ordinal": 0}], job="owned")


@pytest.fixture(scope="module", params=ENGINES)
def node(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for parent in (folder, folder.parent, folder.parent.parent):
        parent.chmod(0o755)
    with running(request.param, folder) as servers, ExitStack() as stack:
        daemon = Daemon(folder / "node", clickhouse=servers[0].url)
        stack.callback(daemon.stop)
        fill(daemon.start())
        fill_users(daemon)
        wait_sent(daemon)
        yield daemon


@pytest.fixture(params=[(), ("--fleet",)], ids=["node", "fleet"])
def ask(request, node):
    return partial(node.rows, *request.param)


def bits(*indexes):
    return sum(2**i for i in indexes)


def test_filters_take_slurms_names_and_namespaces(ask):
    for filters, sources in {
        "--job 17": bits(0, 1, 2),
        "--job 17_1": bits(0),
        "--job 17_11": bits(2),
        "--job 17_2": 0,
        "--job 19": bits(1),
        "--job 17_1 --job 30_1 --job 170": bits(0, 3, 5),
        "--exact-job 17": bits(2),
        "--job 30 --exact-job sweep": bits(4, 5),
        f"--job {SLUID}": bits(3),
        "--job train": bits(6, 7, 8, 9),
        "--namespace red": bits(6),
        "--namespace re": 0,
        "--job train --namespace blue --namespace -": bits(7, 8),
        f'--namespace "{ODD}"': bits(9),
    }.items():
        flags = shlex.split(filters)
        assert sum(row["count"] for row in ask("query", "--by", "job", *flags)) == sources, filters
    flags = ["--job", "17", "--job", "train", "--namespace", "-", "--namespace", "red"]
    assert sum(row["records"] for row in ask("status", *flags)) == bits(0, 1, 2, 6, 8)
    assert sum(row["busy_ns"] for row in ask("overview", *flags)) == 5 * bits(0, 1, 2, 6, 8)


def whose(row):
    return row["job"], row["namespace"], row["array_job"], row["array_task"]


def test_a_job_is_a_name_in_a_namespace(ask):
    groups = {whose(row): row["count"] for row in ask("query", "--by", "job")}
    assert groups == {
        ("18", None, "17", 1): bits(0),
        ("19", None, "17", 10): bits(1),
        ("17", None, "17", 11): bits(2),
        ("170", None, None, None): bits(3),
        ("sweep", None, "30", None): bits(4, 5),
        ("train", "red", None, None): bits(6),
        ("train", "blue", None, None): bits(7),
        ("train", None, None, None): bits(8),
        ("train", ODD, None, None): bits(9),
        ("owned", None, None, None): 8,
    }
    rows = ask("query", "--by", "namespace", "--job", "train", "--job", "17")
    counts = {row["namespace"]: row["count"] for row in rows}
    assert counts == {None: bits(0, 1, 2, 8), "red": bits(6), "blue": bits(7), ODD: bits(9)}
    for command in ("status", "overview"):
        assert whose(only(ask(command, "--job", "17_10"))) == ("19", None, "17", 10)
        assert whose(only(ask(command, "--namespace", "red"))) == ("train", "red", None, None)


def test_rows_by_user(ask):
    me = pwd.getpwuid(os.geteuid()).pw_name
    rows = ask("query", "--by", "user", "--job", "owned")
    assert [(r["user"], r["uid"], r["count"]) for r in rows] == [(str(ALICE), ALICE, 6), (me, 0, 2)]
    rows = ask("overview", "--by", "user", "--job", "owned")
    times = [
        (r["user"], r["gpu_count"], r["wall_ns"] / SECOND, r["busy_ns"] / SECOND) for r in rows
    ]
    assert times == [(me, 1, 9, 2), (str(ALICE), 2, 6 + 1 + 1, 3 + 1 + 1)]


def test_idle_and_diff_by_user_agree_with_each_users_own_answer(ask):
    rows = ask("idle", "--by", "user", "--job", "owned")
    assert [(row["uid"], row["idle_ns"] / SECOND) for row in rows] == [(0, 7), (ALICE, 3)]
    for uid in 0, ALICE:
        own = [
            {k: row[k] for k in row.keys() - {"user", "uid"}} for row in rows if row["uid"] == uid
        ]
        assert own and own == ask("idle", "--job", "owned", "--user", uid)
    rows = ask("diff", "--by", "user", "--base", "job=owned", "--new", f"job=owned,user={ALICE}")
    counts = {row["uid"]: (row["base_count"], row["new_count"]) for row in rows}
    assert counts == {0: (2, 0), ALICE: (6, 6)}


def test_collectives_know_users_and_arrays(daemon):
    for uid, job, labels, count in (
        (0, "18", task(17, 1), 2),
        (0, "19", {}, 1),
        (ALICE, "20", {}, 5),
    ):
        for rank, duration in enumerate([10, 40]):
            call = {"kind": "collective", "name": "AllReduce", "category": "c", "device": 0}
            records = [
                call
                | {"start": EPOCH + 100 * n - duration, "duration": duration, "bytes": 8}
                | {"metrics": {"ranks": 2, "sequence": n, "calls": 1}}
                for n in range(1, count + 1)
            ]
            with acting_as(uid):
                source = Source(daemon, job=job, labels=labels, rank=rank, pid=rank, imported=True)
            source.finish(records)
    rows = daemon.rows("collectives", "--by", "user")
    sums = [(row["uid"], row["count"], row["transfer_ns"], row["wait_ns"]) for row in rows]
    assert sums == [(ALICE, 5, 50, 150), (0, 3, 30, 90)]
    for flags in [], ["--by", "rank"]:
        rows = daemon.rows("collectives", "--job", "17", *flags)
        assert {whose(row) for row in rows} == {("18", None, "17", 1)}


def test_released_csv_columns_keep_their_places(node):
    text = node.ctl("query", "--by", "job,rank", "--job", "17_1", "--format", "csv").stdout
    header, row = csv.reader(text.splitlines())
    assert (header[:3], row[:3]) == (["job", "rank", "count"], ["18", "0", "1"])
    assert (header[-3:], row[-3:]) == (["namespace", "array_job", "array_task"], ["", "17", "1"])


def test_a_table_has_the_columns_that_tell_its_rows_apart(node):
    def headings(*flags):
        return node.ctl("query", "--by", *flags).stdout.split()[:2]

    assert headings("job", "--job", "train") == ["JOB", "NAMESPACE"]
    assert headings("job", "--job", "17") == ["JOB", "TASK"]
    assert headings("job", "--job", "170") == ["JOB", "COUNT"]
    assert headings("job,namespace", "--namespace", "red") == ["JOB", "NAMESPACE"]


@pytest.mark.skipif(bool(SANITIZE), reason="sqlite3 cannot load a sanitized extension")
def test_sql_has_the_same_fields(node):
    shell = ["sqlite3", "-readonly", "-json", node.db]
    shell.append(f".load {LIBKPROF.with_name('libkprof_sqlite')}")
    query = "SELECT job, namespace, array_job, array_task, sum(count) AS n FROM hour_rollups"
    query += " WHERE namespace = 'red' OR (array_job = '17' AND array_task > 2) GROUP BY job"
    assert {whose(row): row["n"] for row in json.loads(run(*shell, query).stdout)} == {
        ("17", None, "17", 11): bits(2),
        ("19", None, "17", 10): bits(1),
        ("train", "red", None, None): bits(6),
    }


def test_clear_takes_one_task_and_never_the_whole_array(daemon):
    fill(daemon)
    for flags, cleared in [("--job 17", 2), ("--job 17_1", 0), ("--namespace red", 6)]:
        answer = daemon.json("clear", *flags.split())
        assert only(answer["rows"])["records"] == bits(cleared)
        codes = [caveat["code"] for caveat in answer["coverage"]["caveats"]]
        assert codes == ["array_left_alone"] * (flags == "--job 17")
    assert whose(only(daemon.rows("status", "--job", "17"))) == ("19", None, "17", 10)


def test_pause_takes_one_task_and_says_so(daemon):
    with ExitStack() as stack:
        for number, job in enumerate([18, 19, 17]):
            env = daemon.env(SLURM_JOB_ID=job, **task(17, number))
            stack.callback(start_client("record k 1 flush 5000 wait", env).finish)
        wait_for(lambda: len(daemon.rows("status", "--job", "17")) == 3, "the tasks")
        assert "others were left alone" in " ".join(
            daemon.ctl("pause", "--job", "17").stdout.split()
        )
        assert "left alone" not in daemon.ctl("pause", "--job", "17_0").stdout
        states = {row["job"]: row["state"] for row in daemon.rows("status")}
        assert states == {"17": "paused", "18": "paused", "19": "tracing"}


def test_changes_are_found_and_explained_within_one_job(daemon):
    kernels = {"a": 0.5, "b": 0.3, "c": 0.2}
    sick = Night(kernels, 1, minutes=50, ranks=3, faults=[Fault("throttled", 25, 0.3, rank=2)])
    healthy = Night(kernels, 2, minutes=50, ranks=3)
    for job, labels, night in [
        ("17", task(17, 2), sick),
        ("18", task(17, 1), healthy),
        ("train", namespace("red"), sick),
        ("train", namespace("blue"), healthy),
    ]:
        night.store(daemon, job, labels=labels)
    answer = daemon.json("changes")
    assert answer["summary"]["jobs"] == 4
    found = {whose(row): row for row in answer["rows"]}
    assert set(found) == {("17", None, "17", 2), ("train", "red", None, None)}
    assert [(row["cause"], row["rank"]) for row in found.values()] == [("gpu", 2)] * 2
    assert len({row["reason"] for row in found.values()}) == 1
    assert " --job 17_2 " in found["17", None, "17", 2]["command"]
    assert " --job train --namespace red " in found["train", "red", None, None]["command"]


def test_diff_says_when_a_side_adds_up_the_jobs_of_several_namespaces(node):
    for place in (), ("--fleet",):
        answer = node.json("diff", *place, "--base=job=train,namespace=red", "--new=job=train")
        caveats = answer["coverage"]["caveats"]
        mixed = only([caveat for caveat in caveats if caveat["code"] == "namespaces_mixed"])
        assert mixed["text"].startswith("--new adds up")


def test_verdicts_blame_only_the_job_that_is_slow(daemon):
    kernels = {"a": 0.5, "b": 0.3, "c": 0.2}
    sick = Night(kernels, 1, minutes=5, ranks=4, faults=[Fault("throttled", 0, 0.3, rank=2)])
    sick.store(daemon, "train", labels=namespace("red"))
    Night(kernels, 2, minutes=5, ranks=4).store(daemon, "train", labels=namespace("blue"))
    rows = daemon.rows("stragglers")
    assert len(rows) == 8
    assert [(row["namespace"], row["rank"]) for row in rows if row["flagged"]] == [("red", 2)]
    assert {row["namespace"]: row["gpus"] for row in daemon.rows("jobs")} == {"red": 4, "blue": 4}
    for name in "red", "blue":
        findings = [row["finding"] for row in daemon.rows("explain", "--namespace", name)]
        assert ("straggler" in findings) == (name == "red")


def test_steps_and_metrics_keep_namespaces_apart(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    lengths = {"red": 100 * MILLISECOND, "blue": 200 * MILLISECOND}
    for name, length in lengths.items():
        records = in_a_row([made_up_step(length)] * 12)
        store(daemon, records, [gpu(0)], job="train", rank=0, labels=namespace(name))
    assert {row["namespace"]: row["avg_ns"] for row in daemon.rows("steps")} == lengths
    of_user = only(daemon.rows("steps", "--by", "user"))
    assert (of_user["uid"], of_user["avg_ns"]) == (os.geteuid(), 150 * MILLISECOND)
    assert "2 jobs have steps" in daemon.ctl("steps").stdout
    assert "Several jobs" in daemon.ctl("idle").stdout
    with Source(daemon, job="18", labels=task(17, 1)):
        page = page_with(daemon, lambda page: page.select("kprof_job_info"), "the job")
    assert page.sum("kprof_job_info", hpc_job="18", array_job="17", array_task="1") == 1
    page = page_with(daemon, lambda page: len(page.select("kprof_steps_total")) == 2, "steps")
    for name, length in lengths.items():
        steps = page.sum("kprof_steps_total", hpc_job="train", namespace=name)
        assert page.sum("kprof_step_seconds_total", namespace=name) * SECOND == steps * length > 0


def test_the_pods_of_an_indexed_job_are_one_job_with_no_setting(daemon):
    """They have only what Kubernetes itself gives them."""
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    script = f"mount -t tmpfs pod /var/run && mkdir -p {account} && printf red >{account}/namespace"
    pod = ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
    for index in range(3):
        given = {"HOSTNAME": f"llm-{index}", "JOB_COMPLETION_INDEX": index}
        run(*pod, CLIENT, "record", "k", "1", env=daemon.env(KUBERNETES_SERVICE_HOST="k", **given))
    rows = daemon.rows("query", "--by", "job,rank")
    assert sorted((r["job"], r["namespace"], r["rank"]) for r in rows) == [
        ("llm", "red", index) for index in range(3)
    ]
