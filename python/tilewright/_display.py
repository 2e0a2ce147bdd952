"""What the package shows to people."""

import shutil
import sys


def show_status(status: str) -> None:
    """Rewrites one line, or clears it; nothing, unless on a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        text = status and f"tilewright: {status}"
        width = shutil.get_terminal_size().columns - 1  # A line that wraps cannot be rewritten.
        print(f"\r\x1b[K{text[-width:]}", end="", file=sys.stderr, flush=True)


def show_progress(label: str, done: int, total: int) -> None:
    """A counter that ends by clearing its line."""
    show_status(f"{label} {done}/{total}" if done < total else "")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
