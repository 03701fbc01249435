"""What every report shares: the templates, which extend `base.html`, and embedded figures."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import jinja2
from matplotlib.figure import Figure

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dynzoo.reports", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render_page(template: str, values: Mapping[str, Any]) -> str:
    """Fill in a template of this folder. Every text is escaped."""
    return TEMPLATES.get_template(template).render(values)


def embedded(figure: Figure) -> str:
    """A figure as the `src` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
