import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from support import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=120
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def start_sweep():
    """Starts the command in a process group of its own, as a shell does."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "atari_dqn", "sweep", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, **pipes, text=True, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for each in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


@pytest.fixture
def slurm(monkeypatch):
    """A one-node cluster with its own key, ports and folder. Gives a function that runs a Slurm command."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("Slurm is not installed")

    def ask(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            ports = [first.getsockname()[1], second.getsockname()[1]]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, user=user, ports=ports, folder=folder))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        folder.chmod(0o755)
        log = stack.enter_context((folder / "log").open("a"))
        stack.callback(lambda: print((folder / "log").read_text()))
        daemons = []

        def start(*command, ready):
            daemons.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)))
            stack.callback(kill_tree, daemons[-1])
            wait_for(lambda: time.sleep(0.1) or any(each.poll() is not None for each in daemons) or ready())
            if any(each.poll() is not None for each in daemons):
                # Root can always start it, so there a skip would hide a fault.
                (pytest.skip if os.getuid() else pytest.fail)(f"{user} cannot start {command[0]}")

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        start("munged", "--foreground", *options, ready=(folder / "munge.socket").exists)
        start("slurmctld", "-D", ready=(folder / "slurmctld.pid").exists)
        start("slurmd", "-D", ready=lambda: ask("sinfo", "--noheader", "--format=%T") == "idle")
        yield ask
        ask("scancel", "--signal=KILL", f"--user={user}")
        wait_for(lambda: time.sleep(0.1) or not ask("squeue", "--noheader"))
