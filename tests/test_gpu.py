"""The CUDA branches, on the machine's GPU or else on a pretend one, which changes its process.

They cover training, resuming, predicting and asking with each reasoner, and the `regions` and
`pretrained` detectors. The pretend GPU covers neither CUDA graphs nor the backward pass.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

FOLDER = Path(__file__).with_name("gpu")


@pytest.mark.skipif(not torch.version.cuda, reason="needs PyTorch's CUDA build")
def test_the_gpu_branches_run():
    command = sys.executable, "-m", "pytest", "-q", "--tb=short", FOLDER / "scenarios.py"
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(FOLDER)}, check=True)
