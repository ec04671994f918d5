"""Draws a model, a shape and its trimmings, and writes them as a user's file."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from benchmarks.workloads import ORDERED, Truth

PLAIN = ["rasch", "rasch-mml", "rasch-jml", "1pl", "2pl", "3pl", "4pl", "pcm", "rsm", "gpcm", "grm"]
STRUCTURED = ["regression", "dimensions", "testlets", "raters", "changing"]
MODELS = [*PLAIN, *STRUCTURED, "rasch-mixture", "2pl-mixture"]


@dataclass
class Case:
    name: str  # one of MODELS
    model: dict
    words: list[str]  # that describe the shape
    table: pl.DataFrame  # a row for each response
    columns: dict = field(default_factory=dict)  # the options that name its further columns

    def write(self, path):
        """Mostly complete data as a sheet, and the rest as a long table."""
        table, cells = self.table, self.table["person"].n_unique() * self.table["item"].n_unique()
        if len(table) > cells / 2 and not {"time", "rater"} & set(table.columns):
            table = table.pivot("item", values="score")
        table.write_csv(path)


def log_uniform(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(max(high, low)))))


def cells(rng, most):
    """Who answers what: the numbers of persons and items, the two indices, and a description."""
    n_persons, n_items = log_uniform(rng, 5, 1e6), log_uniform(rng, 3, 3e4)
    n_persons = min(n_persons, most // 3)
    share = min(rng.choice([1, rng.random(), rng.random() ** 4]), most / (n_persons * n_items))
    length = max(round(share * n_items), 3)
    if length == n_items:
        return n_persons, n_items, *np.indices((n_persons, n_items)).reshape(2, -1), "complete"
    person = np.arange(n_persons)
    if rng.random() < 0.3:
        n_booklets = int(np.ceil(2 * n_items / length))
        first = rng.integers(n_booklets, size=n_persons) * n_items // n_booklets
        item = (first[:, None] + np.arange(length)).ravel() % n_items
        return n_persons, n_items, person.repeat(length), item, f"{n_booklets} booklets"
    if share > 0.2:
        seen = rng.random((n_persons, n_items)) < share
        return n_persons, n_items, *seen.nonzero(), f"{1 - share:.0%} gaps"
    person = person.repeat(np.maximum(length * rng.lognormal(-0.32, 0.8, n_persons), 2).astype(int))
    popularity = rng.lognormal(0, 0.7, n_items).cumsum()
    item = np.searchsorted(popularity, rng.uniform(0, popularity[-1], len(person)))
    return n_persons, n_items, *np.divmod(np.unique(person * n_items + item), n_items), "a log"


def draw(seed, number, most):
    """The case of this number. The models take turns. `most` bounds the responses, roughly."""
    rng, name = np.random.default_rng([seed, number]), MODELS[number % len(MODELS)]
    kind = (
        name.partition("-")[0] if name not in STRUCTURED else rng.choice(["2pl", "gpcm", "rasch"])
    )
    model = {"type": name if "mixture" in name else str(kind)}
    if name == "rasch-mixture":
        model["design"] = "fixed"  # as it is; a log would be refused as adaptive
    if name in ("rasch-mml", "rasch-jml"):
        model["method"] = name[-3:]
    n_persons, n_items, person, item, design = cells(rng, most)
    words, categories = [f"{n_persons} × {n_items}", design], log_uniform(rng, 3, 30)
    truth = Truth.random(str(kind), n_items, rng, categories)
    if kind in ORDERED:
        words.append(f"{categories} categories")
    names = np.char.add("q", np.arange(n_items).astype(str))
    ability, traits, columns = rng.normal(size=n_persons), {}, {}

    if rng.random() < 0.3:
        n_groups = log_uniform(rng, 2, min(400, n_persons // 10))
        group = rng.integers(n_groups, size=n_persons)
        ability += rng.normal(0, 0.4, n_groups)[group]
        traits["group"], columns["group"] = np.char.add("g", group.astype(str))[person], "group"
        words.append(f"{n_groups} groups")
    if rng.random() < 0.2:
        traits["weight"], columns["weight"] = rng.gamma(4, 5, n_persons).round(2)[person], "weight"
        words.append("weights")
    if name in PLAIN and rng.random() < 0.25:
        held = np.unique(rng.choice(item, log_uniform(rng, 2, n_items // 2)))
        model["anchors"] = {str(names[at]): anchor(truth, at) for at in held}
        words.append(f"{len(held)} anchors")

    acting = ability[person]
    if name == "regression":
        x = rng.normal(size=(n_persons, log_uniform(rng, 1, min(50, n_persons // 20)))).round(2)
        acting = 0.8 * acting + (0.6 * x.mean(axis=1) * np.sqrt(x.shape[1]))[person]
        traits |= {f"x{at}": column[person] for at, column in enumerate(x.T)}
        model["regression"] = columns["covariates"] = [f"x{at}" for at in range(x.shape[1])]
        words.append(f"{x.shape[1]} covariates")
    elif name in ("dimensions", "testlets"):
        answered = np.unique(item)
        size = log_uniform(rng, 2, min(20, len(answered) // 4))
        acting = 0.85 * acting + rng.normal(0, 0.55, (n_persons, size))[person, item % size]
        model[name] = {f"s{k}": names[answered[answered % size == k]].tolist() for k in range(size)}
        words.append(f"{size} {name}")
    elif name == "raters":
        n_raters = log_uniform(rng, 2, min(3_000, n_persons // 10))
        first = rng.integers(n_raters, size=n_persons)
        second = (first + rng.integers(1, n_raters, size=n_persons)) % n_raters
        rater, (person, item) = np.append(first[person], second[person]), np.tile([person, item], 2)
        acting = ability[person] - rng.normal(0, 0.5, n_raters)[rater]
        traits = {key: np.tile(own, 2) for key, own in traits.items()}
        traits["rater"], columns["rater"] = np.char.add("r", rater.astype(str)), "rater"
        words.append(f"{n_raters} raters")
    elif name == "changing":
        order = np.lexsort([rng.random(len(person)), person])
        item, step = item[order], np.arange(len(person)) - np.searchsorted(person, person)
        acting = acting + 0.25 * np.log1p(step)
        traits["time"], columns["time"] = step, "time"

    named = {"person": np.char.add("p", person.astype(str)), "item": names[item]}
    table = pl.DataFrame(named | traits | {"score": truth.answer(item, acting, rng)})
    return Case(name, model, words, table, columns)


def anchor(truth, at):
    held = {"discrimination": truth.discrimination[at]}
    if truth.model in ORDERED:
        return held | {"thresholds": truth.thresholds[at].tolist()}
    return held | {"difficulty": truth.difficulty[at]}
