"""Times Ogive as it is deployed: real processes, reached over HTTP or the command line."""
