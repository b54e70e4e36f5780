"""Where an import's ranks come from, and the same events in several files."""

# Sanitizers: address

import pytest
from importing import document, kernel, merged_document, rank_events

SGLANG = ["[TP00] {}", "[TP01] {}"]


def ranks_and_ranges(daemon):
    rows = daemon.rows("query", "--by", "rank,range")
    return {(row["rank"], row["range"]): row["count"] for row in rows}


@pytest.mark.parametrize(
    ("pids", "ranks"),
    [
        (SGLANG, [0, 1]),
        ([f"[TP0{tp}-PP0{pp}] {{}}" for pp in (0, 1) for tp in (0, 1)], [0, 1, 2, 3]),
        ([f"[TP0{tp}-DP0{dp}] {{}}" for dp in (0, 1) for tp in (0, 1)], [0, 1, 2, 3]),
        (["[TP00-DP00-EP00] {}", "[TP01-DP01-EP01] {}"], [0, 1]),
        (["rank3_{}", "rank5_{}"], [3, 5]),
        (["rank3-{}", "rank5-{}"], [3, 5]),
        (["{} (Rank 3)", "{} (Rank 5)"], [3, 5]),
        (["rank 3", "rank 5"], [3, 5]),
        (["[a] {}", "[b] {}"], [None, None]),
    ],
)
def test_a_merged_trace_keeps_its_ranks_apart(daemon, folder, pids, ranks):
    (folder / "merged.json").write_text(merged_document(pids))
    daemon.ctl("import", folder / "merged.json")
    assert ranks_and_ranges(daemon) == {(rank, f"op{i}"): 3 for i, rank in enumerate(ranks)}
    busy = sorted(row["busy_ns"] for row in daemon.rows("overview"))
    assert busy == [3000 * (10 + i) for i in range(len(ranks))]


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("commands", [1, 3])
def test_events_in_a_rank_file_and_a_merged_one_count_once(daemon, folder, stated, order, commands):
    paths = [folder / name for name in ("1-TP-0.json", "1-TP-1.json", "merged-1.json")]
    for rank in (0, 1):
        info = {"rank": rank} if stated else {}
        paths[rank].write_text(document(rank_events(rank), distributedInfo=info))
    paths[2].write_text(merged_document(SGLANG))
    for operands in [paths[::order]] if commands == 1 else [[path] for path in paths[::order]]:
        daemon.ctl("import", *operands)
    assert ranks_and_ranges(daemon) == {(0, "op0"): 3, (1, "op1"): 3}


def test_equal_events_of_different_ranks_all_count(daemon, folder):
    for rank in (0, 1):
        (folder / "t").write_text(document(rank_events(0), distributedInfo={"rank": rank}))
        daemon.ctl("import", folder / "t")
    assert ranks_and_ranges(daemon) == {(0, "op0"): 3, (1, "op0"): 3}


@pytest.mark.parametrize("indents", [("", ""), ("", " ")])
def test_equal_events_in_files_named_as_different_ranks_all_count(daemon, folder, indents):
    paths = [folder / f"rank{rank}.json" for rank in (0, 1)]
    for path, indent in zip(paths, indents, strict=True):
        path.write_text(indent + document(rank_events(0)))
    for operands in paths, paths, paths[1:]:
        daemon.ctl("import", *operands)
        assert ranks_and_ranges(daemon) == {(0, "op0"): 3, (1, "op0"): 3}


def test_equal_events_under_different_rank_flags_all_count(daemon):
    for rank in (0, 1):
        daemon.ctl("import", "--rank", rank, "-", input=" " * rank + document(rank_events(0)))
    assert ranks_and_ranges(daemon) == {(0, "op0"): 3, (1, "op0"): 3}


@pytest.mark.parametrize("labels", [("[a] 0", "[b] 0"), ("[TP00-DP00] 0", "[TP00-DP01] 0")])
def test_equal_processes_of_one_file_all_count_once(daemon, labels):
    text = document([kernel() | {"pid": pid} for pid in labels])
    for indent in ("", " "):
        daemon.ctl("import", "-", input=indent + text)
        assert [row["count"] for row in daemon.rows("query")] == [2]


def test_a_named_job_gets_events_that_another_job_has_from_another_file(daemon):
    for indent, job in enumerate(["a", "b", "b", "a"]):
        daemon.ctl("import", "--job", job, "-", input=" " * indent + document(rank_events(0)))
    rows = daemon.rows("query", "--by", "job")
    assert {row["job"]: row["count"] for row in rows} == {"a": 3, "b": 3}


def test_pids_that_name_no_rank_but_share_a_gpu_give_a_lasting_warning(daemon):
    def import_pids(job, devices):
        events = [kernel(job, device=n) | {"pid": f"worker{i}_0"} for i, n in enumerate(devices)]
        said = daemon.ctl("import", "--job", job, "-", input=document(events)).stdout
        return said, daemon.ctl("overview", "--job", job).stdout

    assert all("several pids" in text for text in import_pids("shared", (0, 0)))
    assert not any("several pids" in text for text in import_pids("apart", (0, 1)))


NAMES = {
    "trace-rank-2.json": 2,
    "rank07_trace.json": 7,
    "run.Rank.12.pt.trace.json": 12,
    "rank-3.1718000000.pt.trace.json": 3,
    "dp1_pp0_tp1_ep3_rank3.json": 3,
    "node_rank1_global_rank9.json": 9,
    "1718000000.5-TP-5.trace.json": 5,
    "rank_4/trace.json": 4,
    "1718000000.5-TP-1-PP-1.trace.json": None,
    "llama_tp8.json": None,
    "local_rank1.json": None,
    "lora_rank_16.json": None,
    "crank3.json": None,
    "rank0-7.json": None,
    "rank1_vs_rank2.json": None,
    "rank_1718000000.json": None,
    "node3_4812.json": None,
    "run_rank8/trace.json": None,
}


def test_a_name_gives_the_rank_only_where_it_is_clear(daemon, folder):
    for name in NAMES:
        (folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "logs" / name).write_text(document([kernel(name)]))
    assert "Ranks come from the names of 8 files" in daemon.ctl("import", folder / "logs").stdout
    assert {row["name"]: row["rank"] for row in daemon.rows("trace")} == NAMES


def test_the_flag_goes_before_the_file_and_the_file_before_its_name(daemon, folder):
    path = folder / "rank1.json"
    path.write_text(document([kernel("a")], distributedInfo={"rank": 2}))
    daemon.ctl("import", path)
    assert "keeps the rank" in daemon.ctl("import", "--rank", "3", path).stdout
    path.write_text(document([kernel("b")], distributedInfo={"rank": 2}))
    assert "is rank 2, which --rank overrides" in daemon.ctl("import", "--rank", "3", path).stdout
    assert {row["name"]: row["rank"] for row in daemon.rows("trace")} == {"a": 2, "b": 3}


def test_a_file_that_is_renamed_as_a_rank_says_that_it_keeps_none(daemon, folder):
    (folder / "t.json").write_text(document([kernel()]))
    daemon.ctl("import", folder / "t.json")
    answer = daemon.json("import", (folder / "t.json").rename(folder / "rank2.json"))
    assert [row["rank"] for row in answer["rows"]] == [None]
    assert "keeps the rank" in answer["coverage"]["warnings"][0]


def test_a_repeat_under_the_same_rank_gives_no_warning(daemon):
    for _ in range(2):
        answer = daemon.json("import", "--rank", "2", "-", input=document([kernel()]))
        assert (answer["rows"][0]["rank"], answer["coverage"]["warnings"]) == (2, [])


def test_the_flag_takes_one_number_for_one_process(daemon, folder):
    (folder / "t").write_text(merged_document(SGLANG))
    assert "of several" in daemon.ctl("import", "--rank", "1", folder / "t", status=1).stderr
    assert "--rank" in daemon.ctl("import", "--rank", "0-3", folder / "t", status=2).stderr
    assert not daemon.rows("query")
