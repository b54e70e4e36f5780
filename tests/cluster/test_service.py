"""The .deb under a real systemd."""

import pytest
from node import until

CONFIG = "/etc/kprof/kprofd.conf"


@pytest.fixture(scope="module", autouse=True)
def _installed(node):
    node.install()


@pytest.fixture(autouse=True)
def _running_with_no_settings(node):
    yield
    node.sh(f"rm -f {CONFIG}; systemctl restart kprofd; kprofctl policy --remove --all")


def main_pid(node):
    return int(node.sh("systemctl show --value -p MainPID kprofd"))


def test_the_service_stores_a_users_kernels_and_shows_them_to_nobody_else(node):
    assert node.is_active("kprofd")
    node.play("first", 1000)
    assert node.launches("--job", "first", user="alice") == 1000
    assert node.launches("--job", "first", user="bob") == 0


def test_the_service_has_a_memory_limit_and_low_weights(node):
    """The node's cgroup has no controllers, so the kernel does not enforce them here."""
    shown = node.sh("systemctl show -p MemoryMax -p CPUWeight -p IOWeight kprofd")
    limits = dict(line.split("=") for line in shown.splitlines())
    assert int(limits["MemoryMax"]) > 0
    assert int(limits["CPUWeight"]) < 100 and int(limits["IOWeight"]) < 100


def test_a_killed_daemon_comes_back(node):
    node.play("killed", 10)
    killed = main_pid(node)
    node.sh(f"kill -KILL {killed}")
    until(lambda: main_pid(node) not in (0, killed), "the restart")
    node.play("killed", 10)
    assert node.launches("--job", "killed") == 20


def test_a_reload_fails_on_a_bad_file_and_leaves_the_daemon_running(node):
    before = main_pid(node)
    node.sh(f"echo 'keep_records = 7d' >{CONFIG}; kprofd --check; systemctl reload kprofd")
    node.sh(f"echo 'keep_records = soon' >{CONFIG}")
    assert "keep_records" in node.sh("kprofd --check", status=1)
    node.sh("systemctl reload kprofd", status=1)
    assert main_pid(node) == before
    assert node.answer("status")["daemon"]


def test_with_a_bad_file_commands_give_up_and_jobs_still_run(node):
    node.sh(f"echo 'keep_records = soon' >{CONFIG}")
    node.sh("systemctl restart kprofd", status=1)
    assert f"{CONFIG}:1: keep_records" in node.sh("timeout 60 kprofctl status", status=1)
    node.play("unstored", 10)


def test_a_policy_lasts_across_a_reboot_even_if_the_daemon_cannot_start(node):
    node.sh(f"kprofctl policy --trace off; echo 'keep_records = soon' >{CONFIG}")
    node.power_off()
    node.boot()
    assert node.cupti_calls() == 0
    node.sh(f"rm {CONFIG}; systemctl restart kprofd")
    assert [row["trace"] for row in node.rows("policy", user="bob")] == ["off"]
    node.sh("kprofctl policy --trace on", "bob", status=1)
    node.sh("kprofctl policy --trace on")
    assert node.cupti_calls() > 0


def test_root_can_switch_tracing_off_while_the_daemon_is_down(node):
    node.sh("systemctl stop kprofd.socket kprofd")
    assert node.cupti_calls() > 0
    node.sh("kprofctl policy --trace off")
    assert node.cupti_calls() == 0
    node.sh("systemctl start kprofd; kprofctl policy --trace on")
    assert node.cupti_calls() > 0


def test_the_drop_in_lets_the_daemon_serve_metrics(node):
    node.sh(f"""
        install -D -m 644 -t /etc/systemd/system/kprofd.service.d /usr/share/kprof/network.conf
        echo 'metrics = 127.0.0.1:9477' >{CONFIG}
        systemctl daemon-reload && systemctl restart kprofd""")
    until(
        lambda: "kprof_build_info" in node.sh("curl -s 127.0.0.1:9477/metrics", status=None),
        "the metrics",
    )


def test_an_upgrade_leaves_a_stopped_service_stopped(node):
    node.sh("systemctl stop kprofd.socket kprofd")
    node.install()
    assert not node.is_active("kprofd") and not node.is_active("kprofd.socket")
