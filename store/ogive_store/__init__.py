"""The tables, and every change of state of datasets, jobs, banks and keys."""
