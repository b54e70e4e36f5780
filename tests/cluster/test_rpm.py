"""The RPM, installed by Debian's rpm. That checks its files and scripts, but not its Requires."""

from node import RPM

INSTALL = f"rpm --upgrade --replacepkgs --nodeps /packages/{RPM.name}"


def test_the_rpm_installs_upgrades_and_goes_but_the_database_stays(node):
    # Like a host that has none of kprof's libraries.
    node.sh("dpkg --purge --force-depends libuv1 libinih1 libprotobuf-c1 libmicrohttpd12")
    node.sh(INSTALL)
    node.sh("systemctl is-enabled kprofd && test -d /etc/kprof && rpm --verify --nodeps kprof")
    assert node.is_active("kprofd")
    node.play("first", 100)
    assert node.launches("--job", "first") == 100
    assert "=/usr/lib/libkprof.so\n" in node.sh("/usr/share/kprof/slurm/kprof-task-prolog")

    started = node.sh("systemctl show -p InvocationID kprofd")
    node.sh(INSTALL)
    assert node.is_active("kprofd")
    assert node.sh("systemctl show -p InvocationID kprofd") != started
    node.sh("systemctl disable --now kprofd kprofd.socket")
    node.sh(INSTALL)
    assert not node.is_active("kprofd")
    assert node.sh("systemctl is-enabled kprofd", status=None) == "disabled\n"

    node.sh("systemctl enable --now kprofd && rpm --erase kprof")
    assert not node.is_active("kprofd") and not node.is_active("kprofd.socket")
    assert node.sh("find /usr /etc -name '*kprof*' ! -path '/usr/local/*'") == ""
    node.sh(INSTALL)
    assert node.launches("--job", "first") == 100
