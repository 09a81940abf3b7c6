"""Cells trained at once, in worker processes."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from gqa_challenge import Run, RunError, Study, run_study


@pytest.fixture
def study(world, cache, tmp_path):
    """Three runs, on data with nothing to detect in."""
    unseen = shutil.ignore_patterns("objects", "images")
    data, out = shutil.copytree(world, tmp_path / "data", ignore=unseen), tmp_path / "out"
    return Study(data=data, cache=cache, out=out, device="cpu", epochs=1, reasoners=("mac",))


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def endless(study, tmp_path):
    """A user's script, with no `__main__` guard, once both of its jobs are training."""
    script = tmp_path / "script.py"
    script.write_text(
        "import signal, sys\nfrom gqa_challenge.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it\n"
        "main(['study', *sys.argv[1:]])"
    )
    places = "--data", study.data, "--cache", study.cache, "--out", study.out
    flags = "--reasoners", "mac", "--device", "cpu", "--epochs", "9999", "--jobs", "2"
    with subprocess.Popen(
        [sys.executable, script, *places, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            training = set()
            while len(training) < 2:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                if ": Epoch " in line:
                    training.add(study.out / line.split(":")[0].strip())
            yield process, training
        finally:
            process.kill()


def assert_resumable(cells):
    for cell in cells:
        with FileLock(cell / ".lock", timeout=60):
            assert (cell / "checkpoint.safetensors").exists()


@pytest.mark.usefixtures("one_thread")
def test_jobs_train_the_same_models_as_one_process(study, tmp_path):
    together = run_study(replace(study, jobs=2))
    alone = run_study(replace(study, jobs=1, out=tmp_path / "alone"))

    cells = [path.name for path in alone.glob("*-seed0")]
    assert len(cells) == 3
    for name in cells:
        ours, theirs = (Run.load(out / name).model.state_dict() for out in (together, alone))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("stop", "said"),
    [
        (signal.SIGKILL, ""),
        (signal.SIGINT, "gqa: interrupted\n"),
    ],
)
def test_workers_end_with_their_study(endless, stop, said):
    process, cells = endless

    os.killpg(process.pid, stop)

    assert process.communicate(timeout=60)[1] == said
    assert_resumable(cells)


def test_a_dead_worker_stops_the_study_with_advice(endless):
    process, cells = endless
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

    os.kill(int(workers[0]), signal.SIGKILL)

    assert "died; if memory ran out, repeat with --jobs 1" in process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert_resumable(cells)


def test_a_cells_error_reaches_the_caller(study):
    with pytest.raises(RunError, match="stopped being finite"):
        run_study(replace(study, jobs=2, learning_rate=1e30))
