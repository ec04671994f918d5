"""Which tables and figures each kind of result gets, and what is said about them.

To add a section, write a function from the result to `blocks.section(…)`, which is None if the
result has nothing for it, and list it in `calibration.sections`. Draw on `canvas.new_axes` in the
colours of a white page, and finish with `canvas.picture`. The template then sees to the menu,
narrow screens, the dark theme and print.
"""
