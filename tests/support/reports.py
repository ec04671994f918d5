"""Reads a report back, as a browser would."""

from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

EXAMPLES = Path(__file__).parents[2] / "examples"
AWKWARD_IDS = [
    "<script>alert(1)</script>",
    r"$x$ and $\frac{$",
    '"><img src=x onerror=alert(1)>',
    "[red]x[/blue] {{ 7 * 7 }}",
    "\x1b[2J\x9b1m\x07",
    "_問題 ７ 🙂",
]


class Report(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts, self.rows, self._within = [], {}, [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._within = tag
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._within = None

    def handle_data(self, text):
        self.texts.setdefault(self._within, []).append(text.strip())
        if self._within == "td":
            self.rows[-1][-1] += text

    @property
    def headline(self):
        return self.texts["h2"][0]

    @property
    def flagged(self):
        """The items listed under the verdict."""
        n_findings = sum(tag == "article" for tag, _ in self.elements)
        return [text for text in self.texts.get("h3", []) if text][:n_findings]

    @property
    def pictures(self):
        """Each one's SVG, parsed, by its description."""
        return {
            attributes["alt"]: ElementTree.fromstring(b64decode(attributes["src"].split(",")[1]))
            for tag, attributes in self.elements
            if tag == "img"
        }
