"""Renders the HTML templates, escaping every value, and defines their filters."""

import time
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dicom_node.results.document.prior import written_date
from dicom_node.results.wording import OTHER_CAUSES


def _person(name: str) -> str:
    """Format Family^Given^Middle as "Family, Given Middle", for each component group of the name."""
    scripts = (group.split("^") for group in name.split("="))
    names = (", ".join(filter(None, (family, " ".join(others).strip()))) for family, *others in scripts)
    return " = ".join(filter(None, names))


def _moment(at: float, seconds: bool = False) -> str:
    return time.strftime("%Y-%m-%d %H:%M" + ":%S" * seconds, time.localtime(at))


_templates = Environment(
    loader=PackageLoader("dicom_node.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["OTHER_CAUSES"] = OTHER_CAUSES
_templates.filters |= {
    "person": _person,
    "day": written_date,
    "moment": _moment,
    "thousands": "{:,}".format,
    "sentence": lambda text: f"{text[:1].upper()}{text[1:]}.",
}


def render(request: Request, page: str, status: int = 200, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    html = _templates.get_template(f"{page}.html").render(request=request, caller=caller, **values)
    return HTMLResponse(html, status)
