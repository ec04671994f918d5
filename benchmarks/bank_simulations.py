"""Whether a bank's scale holds still, and whether drift is caught, on simulated learners.

python -m benchmarks.bank_simulations [year] [thin] [learning] [sudden] [slow] [keys] [--runs N]
"""

import argparse
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from ogive_engine.banks.log import Log, ticks
from ogive_engine.link.recalibration import recalibrate

START = datetime(2025, 1, 1, tzinfo=UTC)
MODELS = "rasch", "pcm", "rsm", "1pl", "2pl", "3pl", "4pl", "gpcm", "grm"


class Platform:
    """True items, the log of their responses, and a bank that publishes what its gate lets by."""

    def __init__(self, model, n_items, seed):
        self.model, self.random = model, np.random.default_rng(seed)
        self.slope, self.difficulty = np.empty(0), np.empty(0)
        self.in_use = self.add_items(n_items)
        self.batches, self.n_persons, self.scale, self.n_held = [], 0, None, 0

    def add_items(self, n):
        spread = 0.0 if self.model == "rasch" else 0.25
        self.slope = np.append(
            self.slope, 1.1 ** bool(spread) * self.random.lognormal(0, spread, n)
        )
        self.difficulty = np.append(self.difficulty, self.random.normal(0, 1, n))
        return np.arange(len(self.slope) - n, len(self.slope))

    def enrol(self, n):
        self.n_persons += n
        return np.arange(self.n_persons - n, self.n_persons)

    def answer(self, persons, ability, items, day):
        """`items` has a row per person."""
        chance = expit(self.slope[items] * (ability[:, None] - self.difficulty[items]))
        scores = (self.random.random(items.shape) < chance).astype(np.int8)
        stamps = ticks(START + timedelta(day)), len(self.batches) + 1
        columns = persons.repeat(items.shape[1]), items.ravel(), scores.ravel()
        self.batches.append([*columns, *(np.full(items.size, stamp) for stamp in stamps)])
        return scores

    def test_at_random(self, ability, length, day):
        items = self.random.permuted(np.tile(self.in_use, (len(ability), 1)), axis=1)[:, :length]
        self.answer(self.enrol(len(ability)), ability, items, day)

    def published(self):
        """Each item's slope and difficulty. One that has none is put anywhere among the rest."""
        slope, place = np.ones(len(self.slope)), np.zeros(len(self.slope))
        if self.scale:
            at, place = np.flatnonzero(self.scale.known), self.random.normal(0, 1, len(place))
            slope[at], intercept = self.scale.current.values[at].T
            place[at] = -intercept / slope[at]
        return slope, place

    def test_adaptively(self, learners, length, day, by_truth=True):
        """Each item is about the nearest to a running estimate, which outlasts the session.

        A platform has only the published parameters, and chooses at random until there are any.
        `by_truth` it knows even a new item's, so its choice says more than the log shows.
        """
        rows = np.arange(len(learners.ids))
        slope, place = (self.slope, self.difficulty) if by_truth else self.published()
        for _ in range(length):
            aim = learners.estimate + self.random.normal(0, 0.3, len(rows))
            distance = (
                np.abs(aim[:, None] - place[self.in_use]) + 99 * learners.seen[:, self.in_use]
            )
            if not (by_truth or self.scale):
                distance += self.random.random(distance.shape)
            item = self.in_use[distance.argmin(axis=1)]
            score = self.answer(learners.ids, learners.ability, item[:, None], day)[:, 0]
            chance = expit(slope[item] * (learners.estimate - place[item]))
            learners.seen[rows, item] = True
            learners.precision += slope[item] ** 2 * chance * (1 - chance)
            learners.estimate += slope[item] * (score - chance) / learners.precision

    def log(self):
        columns = (np.concatenate(column) for column in zip(*self.batches, strict=True))
        persons = pl.Series(np.arange(self.n_persons)).cast(pl.String)
        return Log(persons, [str(item) for item in range(len(self.slope))], *columns)

    def recalibrate(self, since_day=None):
        since = None if since_day is None else START + timedelta(since_day)
        result, scale = recalibrate(self.log(), {"type": self.model}, self.scale, since=since)
        self.scale = scale if result.published else self.scale
        self.n_held += not result.published
        return result


class Learners:
    def __init__(self, platform, ability, most_items):
        self.ids, self.ability = platform.enrol(len(ability)), ability
        self.estimate, self.precision = np.zeros(len(ability)), np.ones(len(ability))
        self.seen = np.zeros((len(ability), most_items), bool)


def column(result, field):
    return np.array([getattr(item, field) for item in result.items], float)


def flags(result):
    return np.array([bool(item.drift and item.drift.flagged) for item in result.items])


def year(model, adaptive, seed, n_months=12, n_items=200, n_persons=8_000, length=40):
    """The largest errors of any month."""
    errors = monthly_errors(model, adaptive, seed, n_months, n_items, n_persons, length)
    return {name: max(abs(month[name]) for month in errors) for name in errors[0]}


def monthly_errors(model, adaptive, seed, n_months, n_items, n_persons, length, by_truth=True):
    """Each month the population gains 0.1, and a tenth of the items are replaced.

    Adaptive learners stay for two months and gain like everybody, so half of each month's
    histories begin before its window. The truth is put on the first version's scale, whose origin
    and unit are a convention.
    """
    platform, errors, staying = Platform(model, n_items, seed), [], []
    for month in range(n_months):
        if month:
            leaving = platform.random.choice(n_items, n_items // 10, replace=False)
            platform.in_use[leaving] = platform.add_items(len(leaving))
        ability = platform.random.normal(0.1 * month, 1, n_persons // (1 + adaptive))
        if adaptive:
            if not month:  # or else the first month has half the answers
                others = platform.random.normal(0, 1, len(ability))
                staying = [Learners(platform, others, n_items * (1 + n_months))]
            staying = [*staying[-1:], Learners(platform, ability, n_items * (1 + n_months))]
            for learners in staying:
                platform.test_adaptively(learners, length, 30 * month, by_truth)
            ability = np.concatenate([learners.ability for learners in staying])
            staying[-1].ability = staying[-1].ability + 0.1
        else:
            platform.test_at_random(ability, length, 30 * month)
        result = platform.recalibrate(since_day=30 * month)
        found = column(result, "difficulty")
        if not month:
            began, unit = found, 1.0 if model == "rasch" else 1 / ability.std()
            origin = result.populations[0].mean - unit * ability.mean()
            continue
        truth, used = origin + unit * platform.difficulty, platform.in_use
        used = used[~np.isnan(found[used])]  # an adaptive test may never have chosen an item
        old, new = used[used < n_items], used[used >= n_items]
        # Where the bank has noticed the gain, its population is that of the learners' start.
        present = (
            result.persons["ability"].mean() if result.learning else result.populations[0].mean
        )
        errors.append(
            {
                "first items": np.nanmean(found[old] - began[old]),
                "new items": found[new].mean() - truth[new].mean(),
                "population": present - (origin + unit * ability.mean()),
                "spread": found[used].std() / truth[used].std() - 1,
                # Shrunk estimates spread less than the truth, but should predict it unbiasedly.
                "calibration": np.polyfit(found[used], truth[used], 1)[0] - 1,
                "held": platform.n_held,
            }
        )
    return errors


def thin(model, choice, seed, n_months=12, n_items=400):
    """The signed errors after a year in which an item gets 30 answers a month."""
    adaptive, by_truth = choice != "random", choice == "all-knowing"
    return monthly_errors(model, adaptive, seed, n_months, n_items, n_items, 30, by_truth)[-1]


def practise(platform, learners, day, length=30):
    """Two adaptive answers a day, with which a learner gains about 0.45 in all."""
    for turn in range(length):
        platform.test_adaptively(learners, 1, day + turn / 2, by_truth=False)
        learners.ability = learners.ability + platform.random.normal(0.015, 0.03, len(learners.ids))
        learners.precision = 1 / (1 / learners.precision + 0.005)


def learning(model, seed, n_months=12, n_items=400):
    """A thin year of learners who practise for two months. The errors are those of the last
    version's difficulties, on the first one's scale."""
    platform, staying = Platform(model, n_items, seed), []
    for month in range(n_months):
        if month:
            leaving = platform.random.choice(n_items, n_items // 10, replace=False)
            platform.in_use[leaving] = platform.add_items(len(leaving))
        ability = platform.random.normal(0.05 * month, 1, n_items // 2 if month else n_items)
        staying = [*staying[-1:], Learners(platform, ability, n_items * (1 + n_months))]
        for learners in staying:
            practise(platform, learners, 30 * month)
        result = platform.recalibrate(since_day=30 * month)
        slope, found = column(result, "discrimination"), column(result, "difficulty")
        if not month:
            unit = slope.mean() / platform.slope.mean()
            origin = np.mean(unit * found - platform.difficulty)
    used = platform.in_use[~np.isnan(found[platform.in_use])]
    error = unit * found[used] - origin - platform.difficulty[used]
    return {
        "first items": error[used < n_items].mean(),
        "new items": error[used >= n_items].mean(),
        "slopes": slope[used].mean() / platform.slope[used].mean() / unit - 1,
        "calibration": np.polyfit(unit * found[used], platform.difficulty[used], 1)[0] - 1,
        "held": platform.n_held,
    }


def sudden(model, seed, n_items=200, length=40):
    """A tenth of the items become 0.5 easier, with 1,500 responses per item before and after."""
    platform, n_persons = Platform(model, n_items, seed), 1_500 * n_items // length
    platform.test_at_random(platform.random.normal(0, 1, n_persons), length, 0)
    before = column(platform.recalibrate(), "difficulty")
    drifted = np.arange(n_items) < n_items // 10
    platform.difficulty[drifted] -= 0.5
    platform.test_at_random(platform.random.normal(0.2, 1.1, n_persons), length, 30)
    result = platform.recalibrate(since_day=30)
    moved = column(result, "difficulty") - before
    return {
        "found": flags(result)[drifted].mean(),
        "false": flags(result)[~drifted].mean(),
        "others moved": moved[~drifted].mean(),
        "drifted moved": moved[drifted].mean(),
        "held": platform.n_held,
    }


def slow(model, window_days, seed, n_items=30, nightly=100):
    """How far an item that moves 0.01 a night has come when it is first flagged."""
    platform, false = Platform(model, n_items, seed), 0
    platform.test_at_random(platform.random.normal(0, 1, 1_500), n_items, 0)
    platform.recalibrate()
    for night in range(1, 101):
        platform.difficulty[0] -= 0.01
        platform.test_at_random(platform.random.normal(0, 1, nightly), n_items, night)
        flagged = flags(platform.recalibrate(window_days and night - window_days + 1))
        false += flagged[1:].sum()
        if flagged[0]:
            break
    return {"moved": 0.01 * night, "false flags": false, "held": platform.n_held}


def answers(model, ability, slope, place, random):
    """Of everybody to every item, with three categories under an ordered model."""
    logit = slope * (ability[:, None] - place)
    kind, draw = model["type"], random.random(logit.shape)
    if kind == "grm":
        return sum(draw < expit(logit - slope * step) for step in (-0.7, 0.7))
    if kind in ("pcm", "rsm", "gpcm"):
        odds = np.exp([0 * logit, logit + 0.7 * slope, 2 * logit])
        return (draw > (odds / odds.sum(axis=0)).cumsum(axis=0)[:2]).sum(axis=0)
    low, high = {"3pl": (0.2, 1), "4pl": (0.2, 0.95)}.get(kind, (0, 1))
    return (draw < low + (high - low) * (ndtr if "link" in model else expit)(logit)).astype(int)


def log_of(*matrices):
    """A batch, a day and new persons for each matrix; −1 is not observed."""
    parts, first = [], 0
    for batch, matrix in enumerate(matrices, 1):
        person, item = np.nonzero(matrix >= 0)
        stamps = (np.full(len(item), stamp) for stamp in (ticks(START + timedelta(batch)), batch))
        parts.append([first + person, item, matrix[person, item].astype(np.int8), *stamps])
        first += len(matrix)
    names = [str(item) for item in range(max(matrix.shape[1] for matrix in matrices))]
    columns = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Log(pl.Series(np.arange(first)).cast(pl.String), names, *columns)


def keys(kind, seed, n_items=200, n_nights=4):
    """Of items with 50 answers, a twentieth have their keys reversed, and get 100 more answers
    over some nights. Another twentieth are reversed from the start. Each person answers a fifth."""
    random, model = np.random.default_rng(seed), {"type": kind}
    spread = 0.0 if kind in ("rasch", "pcm", "rsm", "1pl") else 0.25
    slope = 1.1 ** bool(spread) * random.lognormal(0, spread, n_items)
    place, fate = random.normal(0, 1, n_items), np.arange(n_items) % 20
    matrices, scale, flagged = [], None, np.zeros(n_items, bool)
    for size in [50] + [100 // n_nights] * n_nights:
        matrix = answers(model, random.normal(size=5 * size), slope, place, random)
        turned = fate < (2 if matrices else 1)
        matrix[:, turned] = matrix.max() - matrix[:, turned]
        fifth = random.permuted(np.tile(np.arange(5 * size) % 5, (n_items, 1)), axis=1).T
        matrices.append(np.where(fifth == 0, matrix, -1))
        result, made = recalibrate(log_of(*matrices), model, scale)
        scale = made if result.published else scale
        flagged |= [bool(item.flags) for item in result.items]
    return {
        "broken": flagged[fate == 1].mean(),
        "miskeyed": flagged[fate == 0].mean(),
        "false": flagged[fate > 1].mean(),
    }


def show(title, runs):
    spans = {name: [run[name] for run in runs] for name in runs[0]}
    words = [
        f"{name} {np.mean(v):.3f} ± {np.std(v) / max(len(v) - 1, 1) ** 0.5:.3f} "
        f"({min(v):.3f} to {max(v):.3f})"
        for name, v in spans.items()
    ]
    print(f"{title}: {', '.join(words)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    studies = ["year", "thin", "learning", "sudden", "slow", "keys"]
    parser.add_argument("studies", nargs="*", default=studies)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    seeds = range(options.runs)
    for model in "rasch", "2pl":
        for adaptive in (False, True) * ("year" in options.studies):
            title = f"{model}, a year, {'adaptive' if adaptive else 'random'} items"
            show(title, [year(model, adaptive, seed) for seed in seeds])
        for choice in ("random", "adaptive", "all-knowing") * ("thin" in options.studies):
            title = f"{model}, a thin year, {choice} choice"
            show(title, [thin(model, choice, seed) for seed in seeds])
        if "learning" in options.studies:
            show(f"{model}, a thin year of learning", [learning(model, seed) for seed in seeds])
        if "sudden" in options.studies:
            show(f"{model}, sudden drift", [sudden(model, seed) for seed in seeds])
        for days in (30, 1, None) * ("slow" in options.studies):
            show(f"{model}, slow drift, window {days}", [slow(model, days, seed) for seed in seeds])
    for kind in MODELS * ("keys" in options.studies):
        show(f"{kind}, wrong keys", [keys(kind, seed) for seed in seeds])


if __name__ == "__main__":
    main()
