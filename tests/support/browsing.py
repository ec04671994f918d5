"""The steps that tests in a browser share. `tab` is a signed-in page."""

import random

from playwright.sync_api import expect

KEY = {f"q{n}": answer for n, answer in enumerate("ABCDAB", 1)}


def choices(n_persons=40, seed=1):
    """A sheet of chosen answers, of which the abler persons get more right by `KEY`."""
    draw = random.Random(seed)
    rows = [
        [
            f"p{n}",
            *(a if draw.random() < n / n_persons else draw.choice("ABCD") for a in KEY.values()),
        ]
        for n in range(n_persons)
    ]
    return "\n".join(",".join(row) for row in [["person", *KEY], *rows])


def as_file(content, name="quiz.csv"):
    content = content.encode() if isinstance(content, str) else content
    return {"name": name, "mimeType": "text/csv", "buffer": content}


def button(tab, name):
    return tab.get_by_role("button", name=name)


def settled(tab):
    expect(tab.locator("#outcome:not([inert]) #reading")).to_be_visible()


def choose(tab, content, name="quiz.csv"):
    tab.locator("#upload [type=file]").set_input_files(as_file(content, name))
    settled(tab)


def give(tab, option, text):
    tab.locator(f"[name={option}]").last.fill(text)
    button(tab, "Read the file again").click()
    settled(tab)


def give_key(tab):
    give(tab, "key", "\n".join(f"{item} {answer}" for item, answer in KEY.items()))


def give_role(tab, column, role):
    tab.get_by_label(f"Role of {column}", exact=True).select_option(label=role)
    settled(tab)


def calibrated(tab, api):
    """Presses the button, and gives the job once it has succeeded."""
    button(tab, "Calibrate").click()
    tab.wait_for_url("/jobs/*")
    job = api.ended({"id": tab.url.rpartition("/")[2], "finished_at": None})
    assert job["status"] == "succeeded", job["error"]
    expect(tab.get_by_role("link", name="Open the report")).to_be_visible()
    return job
