"""Compiles the kernels of a list of products ahead of time, into the disk cache.

LIST is a file that a run wrote under TILEWRIGHT_RECORD, or a CSV or TSV such as:

  name,m,n,k,dtype,layout,epilogue,args
  up,1..8192,3072,768,bf16,tn,gelu(acc + bias),bias=n

Only m, n and k are needed. The layout is nn for a @ b (the default), tn for a @ w.T, nt for a.T @ b, or tt.
An argument is a number, or a shape (n, 1xn, mx1, mxn, 1x1, scalar) with an optional type, as in n:f32.
Other columns are weights, groups, and gemm's keywords such as c, alpha, out_dtype and tf32.

With no target or device, a record is warmed for where it was made, and a list for cuda:0, or else cpu.
"""

import argparse

import tilewright as tw

from .._display import counted, show_status

SUMMARY = "compile the kernels of a list of products ahead of time"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("list", metavar="LIST", help="a table or a record")
    parser.add_argument("--target", metavar="T", help="an architecture, such as sm_90a; needs no device")
    parser.add_argument("--device", metavar="D", help="a device here, such as cuda:0, sycl:cpu or cpu")
    parser.add_argument(
        "--tune", action="store_true", help="time candidates on the device, and keep the winners"
    )
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=int, default=0, help="compiles at once (default: one for each core)"
    )


def run(options: argparse.Namespace) -> None:
    try:
        report = tw.warm(
            options.list, target=options.target, device=options.device, tune=options.tune, jobs=options.jobs
        )
    finally:
        show_status("")
    tuned = f"; {counted(report['tuned'], 'product')} tuned" if options.tune or report["tuned"] else ""
    print(
        f"{counted(report['kernels'], 'kernel')} for {counted(report['products'], 'product')}"
        f" on {', '.join(report['targets'])}: {report['compiled']} compiled,"
        f" {report['kernels'] - report['compiled']} already cached{tuned}"
    )
