"""Every way that a product can be computed, as a fixture."""

import pytest
import torch
from products import memory_of


class Route:
    def __init__(self, family, device):
        self.family, self.device = family, device
        self.keywords = {"family": family, "device": device}
        # For torch's constructors. Where the tensor cores are wanted, the type is one that they take.
        self.arrays = {
            "device": memory_of(device),
            "dtype": torch.bfloat16 if "sm" in family else torch.float32,
        }

    def check(self, product, **overrides):
        product.on(self.device).check(family=self.family, **overrides)


def routes(*, without=(), slow=()):
    """Gives a test the argument `route`. The routes named in `slow` are left to the exhaustive run."""
    marks = {"cpu": [], "sycl:cpu": [pytest.mark.sycl], "cuda:0": [pytest.mark.gpu]}
    pairs = [("cpu", "cpu"), ("cpu", "sycl:cpu"), ("simt", "sycl:cpu")]
    pairs += [(family, "cuda:0") for family in ("simt", "sm80", "sm90")]
    spared = {tuple(name.split("-")): [pytest.mark.exhaustive] for name in slow}
    return pytest.mark.parametrize(
        "route",
        [
            pytest.param(
                Route(family, device),
                id=f"{family}-{device}",
                marks=marks[device] + spared.get((family, device), []),
            )
            for family, device in pairs
            if family not in without
        ],
    )
