"""Classes from the configuration, and answers whose kernels are of unknown class."""

# Sanitizers: address

import json
import sqlite3
from contextlib import closing

import pytest
from ctl_data import START, Feed
from folding import expire, fold, value
from harness import KPROFCTL, environment, run, wait_for

SWAP = "void mylib::swap_tokens<8>(int*)"
PATTERN = {"class_communication": "MyLib::*tokens"}


def store_ranks(daemon, exchange):
    """Rank 2 computes for longer, and the others wait for it in the exchange."""
    for rank in range(3):
        with Feed(daemon, gpu=rank, job="moe", rank=rank) as feed:
            own = 1500 if rank == 2 else 1000
            for start in range(START, START + 40_000, 2000):
                feed.add("fused_moe_kernel", [own], start=start)
                feed.add(exchange, [2000 - own], start=start + own)


def codes(answer):
    return [caveat["code"] for caveat in answer["coverage"]["caveats"]]


def split(answer):
    row = answer["rows"][0]
    return row["compute_ns"], row["communication_ns"], codes(answer)


def set_classes(daemon, **settings):
    daemon.configure(**settings)
    fold(daemon)
    stored = "SELECT class_patterns <> '' FROM meta"
    wait_for(lambda: value(daemon, stored) == bool(settings), "the patterns")


def private(db, *words, status=0, **variables):
    return run(KPROFCTL, "--db", db, *words, env=environment(**variables), status=status)


def test_expert_parallel_kernels_are_communication(daemon):
    store_ranks(daemon, "void dpsk::ep::internode::combine<false, 8>(int*)")
    assert split(daemon.json("overview")) == (20_000, 20_000, [])
    answer = daemon.json("stragglers")
    assert (answer["rows"][0]["rank"], codes(answer)) == (2, [])


def test_answers_that_rest_on_classes_warn_of_unknown_kernels(daemon):
    store_ranks(daemon, SWAP)
    for words in (["overview"], ["stragglers"], ["query", "--by", "class"]):
        answer = daemon.json(*words)
        assert codes(answer) == ["unknown_class"], words
        (text,) = answer["coverage"]["warnings"]
        assert text.startswith("42% of kernel time") and "swap_tokens<8>" in text
    assert codes(daemon.json("query")) == []


def test_a_known_kernel_of_no_class_and_a_small_share_do_not_warn(daemon):
    with Feed(daemon) as feed:
        feed.add("split_embedding_codegen_forward_kernel", [900])
        feed.add(SWAP, [100], start=START + 900)
    assert split(daemon.json("overview")) == (1000, 0, [])


@pytest.mark.slow
def test_the_real_traces_have_few_kernels_of_unknown_class(daemon, traces):
    paths = [*traces.glob("*.gz"), *traces.glob("steps/*"), traces / "jobs/slow_worker"]
    assert len(paths) > 15
    for job, path in enumerate(paths):
        daemon.ctl("import", "--job", f"j{job}", path)
        assert "unknown_class" not in codes(daemon.json("overview", "--job", f"j{job}")), path


def test_a_new_pattern_holds_for_stored_data_and_for_every_reader(daemon):
    store_ranks(daemon, SWAP)
    fold(daemon)
    set_classes(daemon, **PATTERN)
    assert split(daemon.json("overview")) == (20_000, 20_000, [])
    assert daemon.rows("stragglers")[0]["rank"] == 2
    assert [row["name"] for row in daemon.rows("query", "--class", "communication")] == [SWAP]
    answer = json.loads(private(daemon.db, "overview", "--format", "json").stdout)
    assert split(answer) == (20_000, 20_000, [])
    set_classes(daemon)
    assert split(daemon.json("overview")) == (40_000, 0, ["unknown_class"])


def test_busy_time_that_cannot_be_counted_again_says_so(daemon):
    store_ranks(daemon, SWAP)
    expire(daemon, "records")
    set_classes(daemon, class_other="mylib::")
    assert split(daemon.json("overview")) == (40_000, 0, [])
    daemon.stop()
    daemon.configure(**PATTERN)
    daemon.start()
    assert split(daemon.json("overview")) == (40_000, 0, ["busy_reclassed"])


def test_later_data_is_folded_with_the_patterns(daemon):
    store_ranks(daemon, SWAP)
    set_classes(daemon, **PATTERN)
    with Feed(daemon, gpu=7, job="later") as feed:
        feed.add(SWAP, [700])
    fold(daemon)
    daemon.configure(keep_records="1s", **PATTERN)
    fold(daemon)
    wait_for(lambda: not value(daemon, "SELECT 1 FROM blocks"), "the records to expire")
    assert split(daemon.json("overview", "--job", "later")) == (0, 700, [])


def test_busy_time_that_the_first_release_took_for_compute_is_counted_again(daemon):
    store_ranks(daemon, SWAP)
    daemon.stop()
    # The rollups stay those of an unknown kernel, and the migration's note is added.
    with closing(sqlite3.connect(daemon.db)) as db, db:
        db.execute("UPDATE names SET name = 'dpsk::ep::combine(int)' WHERE name = ?", [SWAP])
        db.execute("INSERT INTO earlier_classes SELECT NULL, max(id), 1 << 62 FROM sources")
    daemon.start()
    assert split(daemon.json("overview")) == (20_000, 20_000, [])


def test_a_private_file_takes_and_keeps_the_classes_of_kprof_classes(folder):
    event = {"ph": "X", "cat": "kernel", "name": SWAP, "ts": 1, "dur": 5, "args": {"device": 0}}
    db, trace, classes = folder / "own.db", folder / "t.json", folder / "classes.conf"
    trace.write_text(json.dumps({"traceEvents": [event]}))
    private(db, "import", trace)
    classes.write_bytes(
        b'\xef\xbb\xbfclass_communication = "mylib::" # ours\r\nclass_gemm = swap\r\n'
    )
    private(db, "import", trace, KPROF_CLASSES=str(classes))
    private(db, "import", trace)
    assert split(json.loads(private(db, "overview", "--format", "json").stdout)) == (0, 5000, [])
    classes.write_text("class_gemm = a|b\n")
    said = private(db, "import", trace, KPROF_CLASSES=str(classes), status=1).stderr
    assert "classes.conf:1: class_gemm must be" in said
