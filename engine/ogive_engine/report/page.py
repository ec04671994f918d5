"""Puts the report together."""

from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version

from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.report.blocks import Picture
from ogive_engine.report.figures.canvas import drawing
from ogive_engine.report.figures.comparison import item_shifts
from ogive_engine.report.figures.curves import has_dots
from ogive_engine.report.sections import calibration, fitting, mixtures
from ogive_engine.report.templating import environment
from ogive_engine.report.verdict import verdict_on
from ogive_engine.report.words import FAULTS, subtitle
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration

MOST_FINDINGS = 12

_TEMPLATES = environment(__package__)
# The page's policy lets this one script run, and no other.
_SCRIPT_HASH = b64encode(sha256(_TEMPLATES.get_template("report.js").render().encode()).digest())


def render_report(
    result: Result,
    name: str | None = None,
    summary: DatasetSummary | None = None,
    *,
    back: str | None = None,
) -> str:
    """One self-contained HTML page. `name` heads it, and `summary` adds how the data were read.

    `back` is the address of the job's page, for a report that is served and not saved.
    """
    verdict = verdict_on(result)
    gravest = verdict.flagged[:MOST_FINDINGS]
    pictures: list[Picture | None] = []
    curves: dict[str, Picture] = {}
    with drawing():
        if isinstance(result, Calibration):
            curves = calibration.curves(result, first=[item.id for item in gravest])
            pictures = [item_shifts(item) or curves.get(item.id) for item in gravest]
            others = calibration.more_flagged(verdict.flagged[MOST_FINDINGS:])
            sections = [others, *calibration.sections(result, curves)]
        elif isinstance(result, LatentClassFit):
            sections = mixtures.of_classes(result)
        else:
            sections = mixtures.of_components(result)
    curved = [item for item, one in zip(gravest, pictures, strict=True) if one in curves.values()]
    # The reader's note on which attempt counts does not hold where all of them do.
    counts_all = isinstance(result, Calibration) and result.learning is not None
    on_reading = [
        note
        for note in (summary.warnings if summary else [])
        if not (counts_all and note.code == "repeats")
    ]
    return _TEMPLATES.get_template("report.html").render(
        name=name,
        back=back,
        subtitle=subtitle(result),
        verdict=verdict,
        shows_curves=bool(curved),
        shows_dots=isinstance(result, Calibration) and has_dots(result, curved),
        faults=FAULTS,
        findings=list(zip(gravest, pictures, strict=True)),
        warnings=verdict.notes + on_reading,
        sections=[found for found in [*sections, fitting.method(result, summary)] if found],
        version=version("ogive"),
        script_hash=_SCRIPT_HASH.decode(),
    )
