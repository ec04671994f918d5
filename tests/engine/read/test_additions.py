"""Rows and columns that teachers add to a clean sheet, labelled in words of no language.

The sheet then reads as the clean one did, or is refused by a message that names the addition and
whose advice gives the clean result.
"""

import os
import re

import numpy as np
import pytest

from ogive_engine import InputError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))


class Sheet:
    """`about` holds the columns before the items, `after` those behind them."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        n, k = random.integers(20, 90), random.integers(6, 20)
        self.top = random.choice([1, 1, 3])
        logit = random.normal(size=(n, 1)) - random.normal(size=k)
        self.scores = random.binomial(self.top, 1 / (1 + np.exp(-logit)))
        stem = random.choice(["Q", self.word().title() + " ", self.word() + "_"])
        self.items = [f"{stem}{n + 1}" for n in range(k)]
        names = [[self.word().title() for _ in range(n)] for _ in range(2)]
        numbers = [str(number) for number in random.permutation(n) + random.choice([1, 70_001])]
        self.about = {
            self.word().title(): column
            for column in [
                [[f"s{n}" for n in numbers]],
                [list(map(" ".join, zip(*names, strict=True)))],
                names,
                [*names, numbers],
                [numbers, *names],
            ][random.integers(5)]
        }
        self.n_ids, self.after, self.head, self.foot = len(self.about), {}, [], []

    def word(self):
        letters = zip("bdfgklmrstvz" * 2, "aeiou" * 5, strict=False)
        syllables = self.random.choice(["".join(pair) for pair in letters], 4)
        return "".join(syllables)

    def label(self):
        return self.random.choice(["{}", "{} {}", "{}. {}", "{}:"]).format(
            self.word().title(), self.word()
        )

    def add_column(self):
        random, total, n = self.random, self.scores.sum(axis=1), len(self.scores)
        most = self.scores.shape[1] * self.top
        before = [
            random.integers(1, 3, n),  # a class
            random.integers(2, size=n),  # a flag
            random.poisson(4, n),  # a view count
            random.choice([60, 80, 100, 100], n),  # progress
            random.integers(11, 14, n),  # an age
            random.choice(["7a", "7b"], n),
            random.choice(["A", "B"], n),
        ]
        behind = [
            total,
            self.scores[:, :3].sum(axis=1),
            np.round(100 * total / most),
            np.round(20 * total / most, 1),
            6 - 5 * total // most,  # a grade
            (total > np.median(total)).astype(int),
            random.integers(200, 900, n),  # seconds
            random.integers(5, 45, n),  # minutes
        ]
        place, kinds = (self.about, before) if random.random() < 0.5 else (self.after, behind)
        place[name := self.word().title()] = list(map(str, kinds[random.integers(len(kinds))]))
        return name

    def add_row(self):
        random, scores, label = self.random, self.scores, self.label()
        kinds = [
            np.full(scores.shape[1], self.top),
            scores.mean(axis=0).round(2),
            scores.sum(axis=0),
            scores.std(axis=0).round(3),
            [f"{share:.0%}" for share in scores.mean(axis=0) / self.top],
            random.choice(list("ABCD"), scores.shape[1]),  # the key above scores
        ]
        row = label, list(map(str, kinds[random.integers(len(kinds))]))
        (self.head if random.random() < 0.4 else self.foot).append(row)
        return label

    def text(self, gap="", n_filled_down=0):
        def added(label, cells):
            return [label, *[gap] * (len(self.about) - 1), *cells, *[gap] * len(self.after)]

        body = zip(
            *self.about.values(), *self.scores.T.astype(str), *self.after.values(), strict=True
        )
        width = len(self.about) + len(self.items)
        rows = [
            [*self.about, *self.items, *self.after],
            *(added(*row) for row in self.head),
            *body,
            *[[gap] * width + ["0"] * len(self.after)] * (n_filled_down * bool(self.after)),
            *(added(*row) for row in self.foot),
        ]
        return "".join(";".join(row) + "\n" for row in rows)


def read_as_advised(read, content, additions):
    """A row that is no addition may be asked about too: a top scorer could be a row of maxima."""
    options = {"ignore": [], "ignore_rows": [], "include_rows": []}
    for _ in range(8):
        try:
            return read(content, **options), options
        except InputError as error:
            refusal = error
        if row := re.search(r"`ignore_rows=(\d+)`", refusal.message):
            is_added = any(label in refusal.message for label in additions)
            options["ignore_rows" if is_added else "include_rows"].append(int(row[1]))
        else:
            assert refusal.columns, refusal.message
            assert set(refusal.columns) <= set(additions), refusal.message
            assert not options["ignore"], "One refusal names all the doubtful columns."
            options["ignore"] = refusal.columns
    raise refusal


@pytest.mark.parametrize("first", range(0, ROUNDS, 50))
def test_additions_change_nothing_or_are_named(first, read, scores):
    for seed in range(first, first + 50):
        sheet = Sheet(seed)
        clean, _ = read_as_advised(read, sheet.text(), [])
        assert clean.cells["value"].to_list() == sheet.scores.ravel().tolist(), seed
        assert "person" in clean.summary.columns, seed
        random = sheet.random
        additions = [sheet.add_column() for _ in range(random.integers(4))]
        additions += [sheet.add_row() for _ in range(random.integers(4))]
        content = sheet.text(random.choice(["", "NA"]), random.choice([0, 12]))
        dataset, _ = read_as_advised(read, content, additions)
        assert scores(dataset) == scores(clean), (seed, content)
        assert dataset.persons.equals(clean.persons), (seed, content)
