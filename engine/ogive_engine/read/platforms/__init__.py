"""The exports of learning platforms, forms and scanners, told by their shapes."""
