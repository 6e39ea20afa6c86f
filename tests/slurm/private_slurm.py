"""A Slurm of the test's own: Debian's daemons, run from a scratch folder on loopback."""

import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import machine

TOOLS = ("munged", "slurmctld", "slurmd", "sbatch", "squeue", "scancel", "srun", "ip")
NODES = ("n1", "n2", "n3", "n4")
NODE_CPUS = 16


def wait_until(what: str, look: Callable[[], machine.Value | None]) -> machine.Value:
    """Looks seldom, since Slurm takes seconds and each look starts a program."""

    def look_and_rest() -> machine.Value | None:
        if not (found := look()):
            time.sleep(0.8)
        return found

    return machine.wait_until(what, look_and_rest)


def output_of(*words: str | Path) -> str:
    done = subprocess.run(words, capture_output=True, text=True, timeout=machine.PATIENCE_S, check=False)
    assert done.returncode == 0, f"{words} exited with {done.returncode}: {done.stderr}"
    return done.stdout


def jobs_named(name: str, states: str = "pending,running,completing") -> list[str]:
    return output_of("squeue", "--noheader", "--format=%i", f"--name={name}", f"--states={states}").split()


def configuration(folder: Path) -> str:
    nodes = "\n".join(
        f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={7001 + at} "
        f"CPUs={NODE_CPUS} RealMemory=65536"
        for at, node in enumerate(NODES)
    )
    return f"""
ClusterName=formic
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=60
MinJobAge=3600
KillWait=5
{nodes}
PartitionName=shared Nodes=n1,n2 Default=YES
PartitionName=fickle Nodes=n1,n2
PartitionName=quiet Nodes=n3
PartitionName=whole Nodes=n4
"""


@contextmanager
def daemon(log: Path, *words: str | Path) -> Iterator[None]:
    with log.open("w") as output, subprocess.Popen(words, stdout=output, stderr=output) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def private_slurm(folder: Path) -> Iterator[None]:
    """Sets SLURM_CONF. It must be called in a new network namespace."""
    folder.mkdir()
    output_of("ip", "link", "set", "lo", "up")
    # Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone is no IPv4 at all.
    output_of("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    key = folder / "munge.key"
    key.touch(mode=0o600)
    key.write_bytes(secrets.token_bytes(64))
    (folder / "slurm.conf").write_text(configuration(folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    munge_files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    socket = folder / "munge.socket"
    with ExitStack() as daemons:
        daemons.enter_context(
            daemon(
                folder / "munged.log", "munged", "--foreground", "--force", f"--socket={socket}", *munge_files
            )
        )
        wait_until("munged listens", socket.exists)
        daemons.enter_context(daemon(folder / "slurmctld.log", "slurmctld", "-D"))
        for node in NODES:
            daemons.enter_context(daemon(folder / f"{node}.log", "slurmd", "-D", "-N", node))
        wait_until(
            "the nodes are up",
            lambda: set(output_of("sinfo", "--noheader", "--format=%t").split()) == {"idle"},
        )
        yield
