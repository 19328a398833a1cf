"""One HTML page that holds its own pictures, runs no script and asks the network for nothing."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass, field
from typing import Any

from vicinal.report.figures import STYLE


@dataclass(frozen=True)
class Page:
    title: str
    keywords: str
    summary: list[str]
    scores: dict[str, Any]
    figures: dict[str, Any] = field(default_factory=dict)  # by caption

    def html(self, *, whole: bool = True) -> str:
        """Without ``whole``, only the tables, for a notebook."""
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("vicinal.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["figure"] = lambda value: f"{value:#.4g}".rstrip(".")
        parts = {name: self.scores[name] for name in ("val", "test") if name in self.scores}
        return environment.get_template("page.html" if whole else "tables.html").render(
            page=self,
            parts=parts,
            metrics=list(dict.fromkeys(metric for part in parts.values() for metric in part)),
            pictures={caption: _encoded(figure) for caption, figure in self.figures.items()},
        )


def _encoded(figure: Any) -> str:
    from matplotlib import rc_context

    with rc_context(STYLE), io.BytesIO() as file:  # type: ignore[arg-type]
        figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
        return base64.b64encode(file.getvalue()).decode()
