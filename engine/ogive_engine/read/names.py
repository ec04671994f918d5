"""The column names and row labels that people and platforms use.

These only give a first guess or break a tie. What is not listed is told by its place and values.
"""

import re

from ogive_engine.read.dataset import Role

_words = str.split

# In order of preference, and spelt as `plain` leaves them.
USUAL_NAMES: dict[Role, list[str]] = {
    "person": _words(
        "person personid userid studentid anonstudentid learnerid participantid respondentid "
        "candidateid examineeid pupilid subjectid idstud id student user learner participant "
        "respondent candidate examinee pupil username"
    ),
    "item": _words(
        "item itemid questionid problemid exerciseid taskid itemname question problem exercise task"
    ),
    "score": _words(
        "score resp correct iscorrect answeredcorrectly response points mark outcome result value "
        "grade answer"
    ),
    "time": _words(
        "timestamp datetime dateanswered answeredat submittedat createdat submitted starttime "
        "startedon answertime eventtime attemptedat completedat time date"
    ),
    "event_id": ["eventid"],
    "skill": _words(
        "skill skillid skillname skills kc kcid kcdefault knowledgecomponent concept conceptid"
    ),
}
CHOICE_NAMES = _words("choice answer answervalue useranswer selected option response resp")
ORDER_NAMES = _words("orderid order time")
ATTEMPT_NAMES = _words("attempt attemptnumber attemptno")
RATER_NAMES = _words("rater raters raterid judge marker grader")
_ROLE_NAMES = {name for names in USUAL_NAMES.values() for name in names}

NAME_NAMES = _words("name fullname firstname lastname surname")
# These are about one person: one id never goes with two of their values.
PERSONAL_NAMES = [*NAME_NAMES, *_words("email emailaddress class school")]
INDEX_NAMES = _words("index row rownames unnamed0 indexlevel0")
# In a wide table, these describe the person or the sitting.
_NEVER_ITEMS = {
    *USUAL_NAMES["person"],
    *PERSONAL_NAMES,
    *INDEX_NAMES,
    *_words(
        "group section cohort country gender sex age grade weight count booklet attempt score "
        "total totalscore rawscore sumscore comment comments notes pass passed passfail female "
        "male treatment condition period semester form version gruppe klasse geschlecht bestanden"
    ),
}
# These may also name an item ("mean", "percent_2"), so the values have to bear them out.
_DOUBTFUL_WORDS = set(
    _words(
        "total subtotal sum score scores percent percentage pct average avg mean grade mark marks "
        "points result correct rank theta ability id no nr number age year years time duration "
        "seconds minutes weight wgt count freq frequency group class school gender form version "
        "booklet rt latency gesamt summe punkte prozent anteil ergebnis note nota totaal totale "
        "somme pourcentage porcentaje"
    )
)
_NO_LETTER = re.compile(r"[\W_]+")
_ID_WORD = re.compile(r"(?i:\b(s?id|n[or°º]|code)\b|n[uú]m(b?er|[mé]|ero)|matri[ck]|_id$)|I[dD]$|#")

KEY_LABEL = re.compile(
    r"(?i)(?:(?:answer|correct|right)[ _]?)?(?:key|answers?):?"
    r"|correct|solution|\w*lösung|schlüssel|corrigé|clave|chiave|gabarito"
)
# The label of a row that is about the items, not a person's answers.
SUMMARY_LABEL = re.compile(
    r"(?i)(?:(?:(?:grand|overall|class|group|item) )?(?:totals?|sum|mean|averages?|avg|median"
    r"|std\.? ?dev\.?|p[- ]?value|(?:%|n|number|percent|proportion|total) correct|(?:answer )?key"
    r"|points|(?:points|marks) (?:possible|available)|out of|maximum|minimum|difficulty|facility"
    r"|max(?:imum|\.)? (?:points|score|marks?)|summe|gesamt|mittelwert|durchschnitt|moyenne|somme"
    r"|promedio|suma|totale|totaal|gemiddelde|(?:source|notes?):.*|(?:exported|generated)\b.*|```))"
    r" ?:?"
)
# What heads a column of items, or is an item's number.
ITEM_LABEL = re.compile(
    r"(?i)(q|item|question|frage|aufgabe|doc|example)[\W_]*(\d+|id|n[or]\.?)"
    r"|(topic|skill|concept|objective|standard)s?|criteri(on|a)|frage|aufgabe|th[eè]m[ae]|tema"
)
# Beside the top score on every item, this settles that a row is no person.
POINTS_WORD = re.compile(r"(?i)\b(max\.|maximal|punkt|points?\b|punt[eio]|pontos|barème)")
_TOP_WORD = re.compile(r"(?i)\b(m[aá]x|full\b|top\b|best\b|perfect|highest|possible)|punkt")


def plain(name: str) -> str:
    """`User ID`, `UserId` and `user_id` are one name."""
    return _NO_LETTER.sub("", name.casefold())


def names_a_role(name: str) -> bool:
    return plain(name) in _ROLE_NAMES


def names_an_id(name: str) -> bool:
    return plain(name) in USUAL_NAMES["person"] or bool(_ID_WORD.search(name))


def is_never_an_item(name: str) -> bool:
    return plain(name) in _NEVER_ITEMS


def is_doubtful_item(name: str) -> bool:
    words = [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return len(words) <= 3 and ("%" in name or not _DOUBTFUL_WORDS.isdisjoint(words))


def may_mean_maxima(label: str) -> bool:
    """As "Max" and "Full Marks" do, though they look like names."""
    return is_doubtful_item(label) or bool(_TOP_WORD.search(label))
