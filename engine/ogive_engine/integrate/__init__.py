"""The E-step: integrates each person's likelihood over ability."""
