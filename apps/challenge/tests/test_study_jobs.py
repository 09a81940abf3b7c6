"""Runs of a study that train at once, in worker processes."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from gqa_challenge import Run, Study, run_study

# A user's script, with no `__main__` guard. Each worker prints its process id, and then waits.
SCRIPT = """
import os, signal, sys, time
from gqa_challenge.errors import RunError
from gqa_challenge.parallel import call_in_workers
from gqa_data import command

def work(item):
    if item == "fail":
        raise RunError("this run failed")
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
with command("gqa"):
    call_in_workers(work, sys.argv[1:], 2, {}, advice="repeat with --jobs 1")
"""


def start(*items):
    command = [sys.executable, "-c", SCRIPT, *items]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0)


def last_words(process):
    """Returns its stderr. The workers share that pipe, so it ends only when they all have."""
    return process.communicate(timeout=60)[1]


@pytest.fixture
def busy():
    """A process whose two workers are at work, and their ids."""
    with start("wait", "wait", "wait") as process:
        try:
            yield process, [int(process.stdout.readline()) for _ in range(2)]
        finally:
            process.kill()


def test_workers_end_when_their_parent_is_killed(busy):
    process, _ = busy

    process.kill()

    assert "Traceback" not in last_words(process)


def test_ctrl_c_is_reported_once(busy):
    process, _ = busy

    os.killpg(process.pid, signal.SIGINT)

    assert last_words(process) == "gqa: interrupted\n"


def test_a_dead_worker_stops_the_others_with_advice(busy):
    process, workers = busy

    os.kill(workers[0], signal.SIGKILL)

    assert last_words(process).endswith("died; if memory ran out, repeat with --jobs 1\n")
    assert process.returncode == 2


def test_a_workers_error_stops_the_others_and_reaches_the_caller():
    with start("wait", "fail", "wait", "wait", "wait", "wait", "wait", "wait") as process:
        assert last_words(process) == "gqa: this run failed\n"


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("one_thread")
def test_workers_train_the_same_models_as_one_process(world, cache, tmp_path, capfd, caplog):
    unseen = shutil.ignore_patterns("objects", "images")
    study = Study(
        data=shutil.copytree(world, tmp_path / "data", ignore=unseen),
        cache=cache,
        device="cpu",
        epochs=1,
        reasoners=("graph",),
        seeds=(0, 1),
        additions=(),
        model={"dim": 16, "word_width": 16, "steps": 1},
    )

    alone = run_study(replace(study, jobs=1, out=tmp_path / "alone"))
    with caplog.at_level(logging.INFO, "gqa_challenge"):
        together = run_study(replace(study, jobs=2, out=tmp_path / "together"))

    log = capfd.readouterr().err
    for name in ("ground-truth-graph-seed0", "ground-truth-graph-seed1"):
        assert f"\n{name}: Epoch " in log
        ours, theirs = (Run.load(out / name).model.state_dict() for out in (together, alone))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
