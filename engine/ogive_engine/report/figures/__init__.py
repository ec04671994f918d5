"""The report's figures, drawn by matplotlib as SVG."""
