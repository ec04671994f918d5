"""Tells tenants of events, as the Standard Webhooks specification describes."""
