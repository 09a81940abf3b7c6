"""The CUDA branches, run without a GPU. The pretend device changes its whole process.

It covers training, resuming, predicting and asking with each reasoner, and the `regions` and
`pretrained` detectors. It does not cover `torch.compile` or the devices of the backward pass.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

FOLDER = Path(__file__).with_name("gpu")


@pytest.mark.skipif(
    not torch.version.cuda or torch.cuda.is_available(),
    reason="the pretend GPU needs PyTorch's CUDA build, and no real GPU",
)
def test_the_gpu_branches_run_on_a_pretend_gpu():
    command = sys.executable, "-m", "pytest", "-q", "--tb=short", FOLDER / "scenarios.py"
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(FOLDER)}, check=True)
