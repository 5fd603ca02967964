"""Format an evaluation report as a text table, as JSON, or as a self-contained HTML file."""

import base64
import io
import json
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from dressform.errors import OutputError, format_path
from dressform.evaluation.scoring import Report
from dressform.files import open_atomic

TABLE_HEADER = ("Metric", "Value", "95% interval", "Samples", "Backbone", "Protocol")
STYLESHEET = """body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.4 system-ui, sans-serif; }
table { border-collapse: collapse; }
th, td { padding: .25rem .75rem; border-bottom: 1px solid #8884; text-align: left; }
img { max-width: 100%; } figure { display: inline-block; width: 21rem; margin: .4rem; overflow-wrap: anywhere; }"""
# `is_own_report` identifies existing reports by these two strings, so they must not change.
CAVEAT = "Figures compare only under the same protocol, backbone, sample size and real photos."
HTML_PREFIX = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Evaluation</title><style>'


def format_table(report: Report) -> str:
    rows = [TABLE_HEADER, *_format_rows(report)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*lines, f"{len(report.skipped)} left out. {CAVEAT}"])


def format_json(report: Report) -> str:
    methods = {
        metric.name: {
            "interval": metric.estimate.interval,
            "samples": metric.estimate.samples,
            "backbone": metric.backbone,
            "protocol": metric.protocol,
        }
        for metric in report.metrics
    }
    values = {metric.name: metric.estimate.value for metric in report.metrics}
    return json.dumps(values | {"methods": methods, "left_out": report.skipped}, indent=2)


def is_own_report(path: Path) -> bool:
    """Return whether `write_html` wrote the file at `path`."""
    with path.open("rb") as file:
        prefix = file.read(32_768)
    return prefix.startswith(HTML_PREFIX.encode()) and CAVEAT.encode() in prefix


def write_html(report: Report, path: Path) -> None:
    rows = [
        "".join(f"<th>{cell}" for cell in TABLE_HEADER),
        *("".join(f"<td>{escape(cell)}" for cell in row) for row in _format_rows(report)),
    ]
    lines = [
        f"{HTML_PREFIX}{STYLESHEET}</style>",
        f"<h1>Evaluation of {escape(report.subject)}</h1><p>{CAVEAT}</p><table><tr>{'<tr>'.join(rows)}</table>",
    ]
    if report.paired_scores:
        histograms = _format_image_tag(_plot_histograms(report.paired_scores), "png", "A histogram of each score")
        lines.append(f"<h2>Paired scores</h2>{histograms}")
        for title, examples in (("Best", report.best_examples), ("Worst", report.worst_examples)):
            lines.append(f"<h2>{title} by LPIPS: generated, then ground truth</h2>")
            for lpips, name, jpeg in examples:
                caption = f"<figcaption>{escape(name)}: {lpips:.3f}</figcaption>"
                lines.append(f"<figure>{_format_image_tag(jpeg, 'jpeg', name)}{caption}</figure>")
    if report.skipped:
        items = "".join(f"<li>{escape(message)}" for message in dict.fromkeys(report.skipped))
        lines.append(f"<h2>Left out</h2><ul>{items}</ul>")
    try:
        with open_atomic(path) as file:
            file.write("\n".join(lines).encode(errors="backslashreplace"))
    except OSError as error:
        raise OutputError(f"{format_path(path)}: {error.strerror}") from error


def _format_rows(report: Report) -> list[tuple[str, ...]]:
    return [
        (
            metric.name,
            f"{metric.estimate.value:.4f}",
            "{:.4f} to {:.4f}".format(*metric.estimate.interval) if metric.estimate.interval else "",
            str(metric.estimate.samples),
            metric.backbone or "",
            metric.protocol,
        )
        for metric in report.metrics
    ]


def _plot_histograms(scores: dict[str, list[float]]) -> bytes:
    """Return a PNG with one histogram for each metric in `scores`."""
    figure = Figure(figsize=(11, 2.5), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(1, len(scores), sharey=True), scores.items(), strict=True):
        axes.hist(values, bins=20, color="#b4452c")
        axes.set_title(name)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def _format_image_tag(content: bytes, mime_subtype: str, alt_text: str) -> str:
    return f'<img alt="{escape(alt_text)}" src="data:image/{mime_subtype};base64,{base64.b64encode(content).decode()}">'
