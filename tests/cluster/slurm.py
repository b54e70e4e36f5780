"""Slurm on a node, with one controller and two partitions."""

from node import HOST, until

CONFIG = f"""ClusterName=test
SlurmctldHost={HOST}
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=60
NodeName={HOST} CPUs=16
PartitionName=main Nodes={HOST} Default=YES
PartitionName=debug Nodes={HOST}
"""


class Slurm:
    def __init__(self, node, *settings):
        self.node = node
        node.write("/etc/slurm/slurm.conf", CONFIG + "".join(f"{line}\n" for line in settings))
        node.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n")
        node.sh("systemctl start munge && systemctl start slurmctld slurmd")
        until(lambda: node.sh("sinfo -h -o %t", status=None) == "idle\n", "Slurm's node")

    def submit(self, script, flags="", user="alice"):
        """Returns the job's id."""
        batch = f"sbatch --parsable {flags} <<'END'\n#!/bin/bash -e\n{script}\nEND"
        return self.node.sh(batch, user).strip()

    def output(self, job, user="alice"):
        return self.node.sh(f"cat slurm-{job}[._]*out", user, status=None)

    def wait(self, job, user="alice"):
        """Waits for the job and its epilog, and checks that it succeeded."""

        def has_ended():
            queued = self.node.sh(f"squeue -h -j {job}")
            assert not self.node.sh("sinfo -h --list-reasons"), "the node was drained"
            return not queued

        until(has_ended, f"job {job} to end")
        states = self.node.sh(f"squeue -h -t all -j {job} -o %T").split()
        assert set(states) == {"COMPLETED"}, self.output(job, user)
        return job

    def run(self, script, flags="", user="alice"):
        return self.wait(self.submit(script, flags, user), user)
