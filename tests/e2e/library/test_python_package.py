"""`import kprof`, from the build folder. tests/package has the wheel and pandas."""

# Sanitizers: none

import json
import shutil
import sys
import textwrap

import pytest
from harness import BUILD, KPROFCTL, LIBKPROF, environment, run
from standin import cupti, needs_standin, traced
from wire import store

STANDIN = BUILD / "tests/standin/lib/driver"
EPOCH = 1_700_000_000 * 10**9
PRELUDE = (
    "import json, kprof, pytest, time, warnings\nshow = lambda value: print(json.dumps(value))\n"
)
# The stand-in's library for PyTorch plays a script's launches in this process.
PLAY = f"""
import ctypes, tempfile
standin = ctypes.CDLL("{STANDIN}/libstandin_torch.so.1", ctypes.RTLD_GLOBAL)
standin.standin_read.restype = ctypes.c_void_p
def play(text):
    with tempfile.NamedTemporaryFile("w") as script:
        print(text, file=script, flush=True)
        standin.standin_play(ctypes.c_void_p(standin.standin_read(script.name.encode())))
"""


def python(program, env=None, before="", **options):
    """Runs a program in which kprofctl is not on the PATH, and gives the last value it showed."""
    env = {**(env or environment()), "PYTHONPATH": str(BUILD / "python"), "PATH": "/nonexistent"}
    text = before + PRELUDE + textwrap.dedent(program)
    lines = run(sys.executable, "-B", "-c", text, env=env, **options).stdout.splitlines()
    return json.loads(lines[-1]) if lines else None


def counts(rows):
    return {row["name"]: row["count"] for row in rows}


def test_ranges_nest_as_blocks_and_decorators_and_end_at_an_exception(daemon):
    python(
        """
        @kprof.range("étape", category="model")
        def recurse(depth):
            "Its help."
            return depth and 1 + recurse(depth - 1)

        with kprof.range("outer"), kprof.range("fine", level=2):
            assert recurse(2) == 2 and recurse.__doc__ == "Its help."
        with pytest.raises(KeyError), kprof.range("fails"):
            raise KeyError
        """,
        daemon.env(),
    )
    answer = daemon.json("trace", "--kind", "range")
    assert [(row["name"], row["depth"]) for row in answer["rows"]] == [
        *[("outer", 0), ("étape", 1), ("étape", 2), ("étape", 3)],
        ("fails", 0),
    ]
    assert answer["rows"][1]["category"] == "model"
    assert answer["coverage"]["invalid"] == 0


def test_a_decorator_that_would_time_nothing_is_refused():
    python("""
        async def coroutine(): ...
        def generator(): yield
        for function in coroutine, generator:
            with pytest.raises(TypeError, match="returns before its body runs"):
                kprof.range("name")(function)
        with pytest.raises(TypeError, match="needs a name"):
            kprof.range(generator)
        """)


@needs_standin
def test_steps_and_identity_reach_the_daemon_and_a_flush_waits_for_it(daemon):
    flushed = python(
        """
        kprof.set_job(4812), kprof.set_rank(3), kprof.set_label("team", "a b")
        for _ in range(11):
            play("kernel name=work duration=1000")
            time.sleep(0.005)
            kprof.step()
        play("kernel name=work duration=1000")
        kprof.flush()
        show(kprof.query().rows)
        """,
        traced(daemon.env()),
        PLAY,
    )
    assert counts(flushed) == {"work": 12}
    (row,) = python('show(kprof.steps(job=4812, label={"team": "a b"}).rows)', daemon.env())
    assert (row["job"], row["rank"], row["found_by"], row["steps"]) == ("4812", 3, "marks", 10)


@needs_standin
def test_a_profile_measures_its_block_with_no_daemon():
    found = python(
        """
        warnings.simplefilter("error")
        play("kernel name=gemm_before duration=9000")
        with kprof.profile() as p:
            play("kernel name=_Z5sgemmv count=3 duration=1000")
            play("kernel name=hgemm duration=5000")
            play("kernel name=relu duration=700")
            with pytest.raises(kprof.Error, match="only after"):
                p.kernels("gemm")
            with pytest.raises(kprof.Error, match="another is running"), kprof.profile():
                pass
        with kprof.profile() as second:
            play("kernel name=relu duration=700")
        assert (p.span, second.span, second.kernels().count) == (0, 1, 1)
        assert [each.name for each in p.by_kernel()] == ["hgemm", "_Z5sgemmv", "relu"]
        assert p.kernels("conv") == kprof.KernelStatistics("conv", 0, 0, None, None, None)
        show(vars(p.kernels("gemm")))
        """,
        environment(KPROF_CUPTI=cupti()),
        PLAY,
    )
    times = {"total_ns": 8000, "min_ns": 1000, "avg_ns": 2000, "max_ns": 5000}
    assert found == {"name": "gemm", "count": 4, **times}


def test_a_profile_that_cannot_see_the_gpu_says_so():
    python("""
        with pytest.warns(kprof.CoverageWarning, match="CUDA kernels were not traced: ."):
            with kprof.profile() as p:
                pass
        assert p.kernels("gemm").count == 0
        with pytest.raises(kprof.Error, match="no daemon"):
            kprof.flush()
        """)


@needs_standin
def test_a_process_that_has_another_copy_of_the_library_stays_one_source(daemon, folder):
    other = shutil.copy(LIBKPROF, folder / "libkprof.so")
    env = traced(daemon.env(), CUDA_INJECTION64_PATH=other)
    python('with kprof.range("host"): play("kernel name=b")', env, PLAY + 'play("kernel name=a")\n')
    assert len(daemon.rows("status")) == 1
    assert counts(daemon.rows("query", "--kind=kernel", "--kind=range")) == dict.fromkeys(
        ["a", "b", "host"], 1
    )


@pytest.fixture
def filled(daemon):
    names = ["gemm", "gemm", "--help", "<script>&"]
    records = [{"name": n, "start": EPOCH + i * 10**9, "duration": 5} for i, n in enumerate(names)]
    store(daemon, records, job="7")
    return daemon


def test_an_answer_is_kprofctls_json_and_keywords_are_its_flags(filled):
    answers = python(
        f"""
        from datetime import datetime, timedelta, timezone
        from pathlib import Path
        second = datetime.fromtimestamp({EPOCH // 10**9} + 1, timezone(timedelta(hours=5)))
        whole = kprof.query(dir=Path("{filled.dir}"), job=7, by=["kernel", "job"], exact=True)
        assert list(whole) == whole.rows and len(whole) == 3 and whole.summary is None
        show([
            {{"rows": whole.rows, "coverage": whole.coverage}},
            kprof.query(kernel="--help", rank=None, exact=False).rows,
            kprof.query(since=second, until=timedelta(days=1), kernel=("gemm", "script")).rows,
            kprof.query(since=second.astimezone().replace(tzinfo=None), kernel="gemm").rows,
        ])
        """,
        filled.env(TZ="America/New_York"),
    )
    assert answers[0] == filled.json("query", "--job=7", "--by=kernel,job", "--exact")
    expected = [{"--help": 1}, {"gemm": 1, "<script>&": 1}, {"gemm": 1}]
    assert [counts(rows) for rows in answers[1:]] == expected


def test_every_reading_command_is_a_function():
    names = python(
        "show([n for n in kprof.__all__ if 'kprofctl ' + n in (getattr(kprof, n).__doc__ or '')])"
    )
    assert {"query", "steps", "idle", "explain", "trace"} <= set(names)
    for name in names:
        assert "--format" in run(KPROFCTL, name, "--help").stdout


def test_errors_are_exceptions_with_kprofctls_message(filled):
    python(
        """
        with pytest.raises(kprof.Error, match="^cannot open /no/such.db: No such file"):
            kprof.query(db="/no/such.db")
        with pytest.raises(kprof.UsageError, match="--kernl"):
            kprof.query(kernl="gemm")
        with pytest.raises(ValueError, match="job is empty"):
            kprof.query(job=[])
        """,
        filled.env(),
    )


def test_what_an_answer_lacks_is_a_python_warning_at_the_callers_line(filled):
    store(filled, [{"start": 4102444800 * 10**9, "duration": 1}], job="ahead")
    python("kprof.set_job('open'); kprof.range('left open').__enter__()", filled.env())
    texts, warned = python(
        """
        with warnings.catch_warnings(record=True) as caught:
            answer = kprof.query(since=30, kind=["kernel", "range"])
        assert {(w.category, w.filename) for w in caught} == {(kprof.CoverageWarning, "<string>")}
        show([[str(w.message) for w in caught], answer.coverage["warnings"]])
        """,
        filled.env(),
    )
    assert warned and set(warned) < set(texts)
    assert any("did you mean 30s" in text for text in texts)
    assert any("invalid times, and are missing from this answer: 1." in text for text in texts)


def test_a_notebook_shows_a_table_in_which_names_stay_text(filled):
    page = python("show(kprof.query()._repr_html_())", filled.env())
    assert page.count("<tr>") == 4 and "<th>total_ns</th>" in page
    assert "&lt;script&gt;&amp;" in page and "<script>" not in page


def test_a_notebook_shows_the_verdict_of_an_answer_with_no_rows(filled):
    program = "a = kprof.hang(); show([a.rows, a.summary['verdict'], a._repr_html_(), repr(a)])"
    rows, verdict, page, text = python(program, filled.env())
    assert rows == [] and page.startswith(f"<p>{verdict}</p>") and text.startswith(verdict)


def test_a_long_answer_prints_briefly():
    text = python("show(repr(kprof.Answer([{'n': n} for n in range(9000)], {}, {}, [])))")
    assert text.splitlines()[-2:] == ["{'n': 4}", "Rows shown: 5 of 9000."]


def test_traces_are_imported(folder):
    event = {"ph": "X", "cat": "kernel", "name": "k", "ts": EPOCH // 1000, "dur": 2, "pid": 0}
    (folder / "-a.json").write_text(json.dumps({"traceEvents": [event]}))
    program = 'kprof.import_traces("-a.json", db="k.db"); show(kprof.query(db="k.db").rows)'
    assert counts(python(program, cwd=folder)) == {"k": 1}
