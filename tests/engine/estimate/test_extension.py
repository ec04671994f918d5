"""The architecture page's example of a new item family works as it says."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "architecture.md"
# The expected slopes are the simulated ones.
FIT = """
import numpy as np
from ogive_engine import calibrate, render_report
rng, slopes = np.random.default_rng(0), np.linspace(0.5, 1.2, 10)
logits = slopes * rng.normal(size=(5_000, 1)) + np.linspace(-1, 0.5, 10)
result = calibrate(rng.exponential(size=logits.shape) < np.exp(logits), {"type": "cloglog"})
assert np.abs([item.discrimination for item in result.items] - slopes).max() < 0.12
assert "Complementary log-log" in render_report(result)
"""


def test_one_file_and_one_line_add_an_item_family(tmp_path):
    section = PAGE.read_text().split("## Adding an item family")[1]
    source, line = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "gumbel.py").write_text(source)
    # Beside the engine and not in it, so that its compiled kernels stay valid.
    prelude = (
        "import ogive_engine.items.families as families\n"
        "from ogive_engine.schema import types\n"
        f"families.__path__.append({str(tmp_path)!r})\n"
        "text = open(types.__file__).read()\n"
        f"exec(text.replace('ITEM_TYPES = {{', 'ITEM_TYPES = {{' + {line!r}), vars(types))\n"
    )
    run = subprocess.run([sys.executable, "-c", prelude + FIT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
