"""Renders a template into one file that loads nothing and runs no script."""

from pathlib import Path
from typing import Any

import jinja2

from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import replacing

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("cardwatch.files.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = lambda value, places=0: f"{value:,.{places}f}"
_templates.filters["percent"] = lambda share, places=0: f"{share:.{places}%}"


def write_page(path: Path, template: str, **values: Any) -> None:
    """Text in `values` is escaped. Only `Markup`, as the charts return, is taken as HTML."""
    page = _templates.get_template(template).render(values)
    try:
        with replacing(path) as file:
            file.write(page.encode())
    except OSError as error:
        raise CardwatchError(f"can't write the report to {path}: {error.strerror}") from None
