"""The largest problems that the engine accepts, and what a problem will roughly cost."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ogive_engine.schema.request import CalibrationRequest

MAX_PERSONS = 10_000_000
MAX_ITEMS = 200_000
MAX_RESPONSES = 200_000_000
MAX_SCORE = 100
MAX_CATEGORIES = 32
MAX_GROUPS = 500
MAX_CLASSES = 12
MAX_DIMENSIONS = 20
MAX_TESTLETS = 40
MAX_COVARIATES = 500
MAX_COEFFICIENTS = 2_000  # a regression's terms, times its dimensions
MAX_ID_LENGTH = 1_000

# Files
MAX_FILE_BYTES = 4 * 2**30
MAX_LINE_LENGTH = 2**23
MAX_COLUMNS = 50_000
MAX_CELLS = 1_000_000_000
MAX_SHEET_CELLS = 20_000_000


def estimated_bytes(n_persons: int, n_items: int, n_responses: int) -> int:
    """A calibration's peak memory with default diagnostics, to within a factor of about two."""
    return 300 * 2**20 + 400 * n_persons + 30_000 * n_items + 32 * n_responses


def estimated_seconds(
    n_persons: int, n_items: int, n_responses: int, request: "CalibrationRequest"
) -> float:
    """Its time on one core. Good enough to tell a short job from a long one, and no better."""
    plain = 3e-7 * n_responses + 2e-6 * n_persons + 2e-4 * n_items
    by_model = {"3pl": 4, "4pl": 8, "gpcm": 2, "grm": 3}.get(request.model.type, 1)
    is_mixture = request.model.type.endswith("mixture")
    is_sampled = getattr(request.model, "method", None) == "mcem"
    # A diagnostic asked for by name runs whatever it costs.
    is_named = isinstance(request.diagnostics, list) and len(request.diagnostics) > 0
    return plain * by_model * (100 if is_mixture or is_named else 5 if is_sampled else 1)
