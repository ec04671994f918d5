"""Runs jobs, in embedded processes or under Celery."""
