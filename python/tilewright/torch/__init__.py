"""Tilewright in PyTorch: operators with autograd, and the report of `torch.compile`'s back end."""

from .inductor._report import Entry, Report, report
from .ops._functions import conv2d, gemm, grouped_gemm

__all__ = ["Entry", "Report", "conv2d", "gemm", "grouped_gemm", "report"]
