import os

import pytest
import torch

# Inductor's pool of compilers would import torch again, for the few kernels that these tests leave to it.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
