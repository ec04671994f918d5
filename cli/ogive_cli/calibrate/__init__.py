"""`ogive calibrate`: from a file to a table, a report and exports, with no server."""
