"""What ptxas says of a kernel, which needs no GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import tilewright as tw


def faults(plan, program):
    assert "spill stores" in program.log, "the log has no report"
    found = re.findall(r"[1-9]\d* bytes spill.*|.*(?:serializ|warning).*", program.log)
    # Several consumers take registers from the producer, and would wait for ever if the block had fewer.
    needed = {2: 168, 3: 128}.get(plan.config.get("consumers"))
    if needed and f"Used {needed} registers" not in program.log:
        found.append(f"not {needed} registers")
    return found


def compile_all(plans):
    """Returns the faults of each configuration that has any."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        programs = pool.map(tw.Plan.compile, plans)
    found = {str(plan.config): faults(plan, program) for plan, program in zip(plans, programs, strict=True)}
    return {config: each for config, each in found.items() if each}
