"""Why a column or row was left out, where one step gives the reason and another acts on it."""

IGNORED = "ignored"  # by an option
NOT_NEEDED = "not needed"  # a log's other columns
NOT_AN_ITEM = "not an item"
TEXT = "text"
EMPTY = "empty"
TOTAL = "a total of other columns"
DERIVED = "follows from the total"
THE_KEY = "the key"
