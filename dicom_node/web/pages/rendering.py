"""Renders the HTML templates, escaping every value, and defines their filters."""

import re
import time
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dicom_node.results.document.prior import written_date
from dicom_node.results.wording import OTHER_CAUSES
from dicom_node.web.api.person_names import written_name


def _sender(text: str) -> str:
    """Put the sender `upload:USER` into words, by itself or in an event."""
    return re.sub(r"^(from )?upload:", r"\1an upload by ", text)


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
    "person": written_name,
    "sender": _sender,
    "day": written_date,
    "moment": _moment,
    "time_zone": lambda at: time.strftime("%Z", time.localtime(at)),
    "thousands": "{:,}".format,
    "sentence": lambda text: f"{text[:1].upper()}{text[1:].removesuffix('.')}.",
}


def render(request: Request, page: str, status: int = 200, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    html = _templates.get_template(f"{page}.html").render(request=request, caller=caller, **values)
    return HTMLResponse(html, status)
