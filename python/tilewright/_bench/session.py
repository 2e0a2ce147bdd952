"""Measures products one after another, printing and saving each result as soon as it is known."""

from collections.abc import Callable, Mapping
from pathlib import Path

from .._display import show_progress, show_status
from .._errors import Error
from . import report
from .products import Product
from .race import Race, first_line


def measure_all(
    race: Race,
    products: Mapping[int, Product],
    warn: Callable[[str], None],
    file: Path | None,
    before_row: Callable[[], None] = lambda: None,
) -> list[report.Result]:
    """`products` are keyed by their rows' numbers. A row that fails does not stop the others."""
    print(f"{race.title}\n\n{report.HEADER}", flush=True)
    race.compile(list(products.values()))
    results = []
    for done, (row, product) in enumerate(products.items()):

        def show(stage: str, label: str = product.label, done: int = done) -> None:
            show_progress(f"{stage} {label}:", done, len(products))

        before_row()
        if file:
            report.save(file, row=row, result=product.result(error="the process ended during this row"))
        try:
            result = race.measure(product, show)
        except Exception as error:  # torch raises its own errors, as when memory runs out.
            result = product.result(error=str(error) if isinstance(error, Error) else first_line(error))
        finally:
            show_status("")
        results.append(result)
        if file:
            report.save(file, row=row, result=result)
        if result.error:
            warn(f"{product.origin}: {result.error}")
            race.check_device()
        else:
            print(report.line(result), flush=True)
    return results
