"""`import kprof` in a real PyTorch program on the CPU, whose DataLoader forks its workers."""

from harness import BUILD
from installation import run_program


def test_the_ranges_of_a_training_loop_and_of_its_forked_workers_all_arrive(python, daemon, folder):
    program = "marked_training.py"
    losses = run_program(python, folder, program, daemon=daemon, PYTHONPATH=BUILD / "python")
    assert len(losses) == 16
    answer = daemon.json("ranges")
    counts = {row["name"]: row["count"] for row in answer["rows"]}
    assert counts == {"epoch": 2, "forward": 16, "load": 128}
    coverage = answer["coverage"]
    assert (coverage["sources"], coverage["dropped"], coverage["invalid"]) == (5, 0, 0)
