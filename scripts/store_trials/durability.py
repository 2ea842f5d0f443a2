"""Nothing is lost to other writers, to SIGKILL or to a full disk."""

import contextlib
import ctypes
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from store_trials import Project

_PR_SET_CHILD_SUBREAPER = 36
_SIZES = [(1 << 17) + 64 * k for k in range(8)]  # outputs of half a MiB


def writers(folder, processes=8, rounds=3):
    project = Project(folder)

    def work(number):
        ids = []
        for seed in range(rounds):
            project.write_case([64, 128, 192, 256, 320], seed, f"k{number}")
            ids += (made := project.run(path=f"k{number}.case.toml"))
            approval = project.spawn("approve", *made)
            output = approval.communicate()[0]
            assert approval.returncode == 0, output
        return ids

    with ThreadPoolExecutor(processes) as threads:
        ids = [run for made in threads.map(work, range(processes)) for run in made]
    history, log = (project.cli(command, "-n", 10_000).output for command in ("history", "log"))
    assert all(run[:10] in history and run[:10] in log for run in ids)
    project.assert_sound()
    print(
        f"writers: {processes} processes ran and approved {len(ids)} runs in one new file; none failed or was lost"
    )


class _Victim:
    """A project in which each command always has work to do."""

    def __init__(self, root, goldens):
        self.project = project = Project(root, goldens)
        self.approvable, self.turn, self.seconds = [], 0, {}
        for seed in range(2):
            project.write_case(_SIZES, seed)
            self.approvable.append(project.run())
            project.cli("approve", *self.approvable[-1])
        for seed in range(2, 4):
            project.write_case(_SIZES, seed)
            project.run("--db", "other.db")

    def prepared(self, command):
        """Its arguments. `merge` brings back what `gc` drops."""
        self.turn += 1
        if command == "run":
            self.project.write_case(_SIZES, 10 + self.turn)
            return ["run", "."]
        if command == "approve":
            history = self.project.cli("history", "-n", 10_000).output
            return [
                "approve",
                *min(self.approvable, key=lambda ids: sum(f"{i[:10]} *" in history for i in ids)),
            ]
        steps = {"merge": ["merge", "other.db"], "gc": ["gc", "--older-than", 0]}
        self.project.cli(*steps["gc" if command == "merge" else "merge"])
        return steps[command]

    def assert_kept(self, output):
        """All that a command has reported."""
        self.project.assert_sound()
        history = self.project.cli("history", "-n", 10_000).output
        approved = re.findall(r"^approved (\w+)", output, re.MULTILINE)
        assert all(f"{run} *" in history for run in approved)
        assert all(run in history for run in re.findall(r"^(?:stale|new|pass) +(\w+)", output, re.MULTILINE))
        assert history.count(" *  ") == len(_SIZES), "a case has no golden"
        return len(approved)


def _wait_until_database_is_open(process):
    while process.poll() is None:
        with contextlib.suppress(OSError):
            if any(fd.readlink().name == "golden.db" for fd in Path(f"/proc/{process.pid}/fd").iterdir()):
                return
        time.sleep(0.005)


def _assert_no_orphan():
    """Orphans become our children."""
    deadline = time.monotonic() + 5
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.05)
        raise AssertionError("a worker was left behind")


def kills(folder, each=25):
    """Only the time from opening the database onwards is drawn from, since nothing is at stake before."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    os.environ["TMPDIR"] = str(folder)  # for what a killed process cannot clean up
    chance, landed, reported = random.Random(1), Counter(), 0
    victims = [_Victim(folder / "log", False), _Victim(folder / "git", True)]
    while commands := [name for name in ("run", "approve", "merge", "gc") if landed[name] < each]:
        command, victim = chance.choice(commands), chance.choice(victims)
        process = victim.project.spawn(*victim.prepared(command))
        _wait_until_database_is_open(process)
        start, usual = time.monotonic(), victim.seconds.get(command)
        try:
            process.wait(usual and chance.uniform(0, usual))
            victim.seconds[command] = time.monotonic() - start
        except subprocess.TimeoutExpired:
            process.kill()
        output = process.communicate()[0]
        assert process.returncode in (0, 1, -signal.SIGKILL) and "Traceback" not in output, output
        landed[command] += process.returncode == -signal.SIGKILL
        _assert_no_orphan()
        reported += victim.assert_kept(output)
    del os.environ["TMPDIR"]
    print(f"kills: {dict(landed)}; after each, `check` was clean and no worker was left")
    print(f"kills: all {reported} reported approvals held")


def full_disk(folder):
    """On a small tmpfs, in a mount namespace of its own."""
    if "GOLDENDB_TRIAL_UNSHARED" not in os.environ:
        command = ["unshare", "--map-root-user", "--mount", sys.executable, sys.argv[0], "full-disk"]
        subprocess.run(command, env={**os.environ, "GOLDENDB_TRIAL_UNSHARED": "1"}, check=True)
        return
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=192m", "tmpfs", folder], check=True)
    refused = Counter()
    try:
        victim = _Victim(folder / "git", True)
        for free in (0, 200_000, 2_000_000, 6_000_000):
            for command in ("run", "approve", "merge", "gc"):
                arguments = victim.prepared(command)
                (ballast := folder / "ballast").write_bytes(bytes(shutil.disk_usage(folder).free - free))
                process = victim.project.spawn(*arguments)
                output = process.communicate()[0]
                ballast.unlink()
                assert process.returncode in (0, 1, 2) and "Traceback" not in output, output
                victim.assert_kept(output)
                if process.returncode == 2:
                    refused[command] += 1
                    print(f"  {command} with {free:,} bytes free: {output.splitlines()[-1]}")
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
    assert len(refused) == 4
    print(
        f"full disk: {refused.total()} of 16 commands ran out of space and said so; `check` was clean after each"
    )
