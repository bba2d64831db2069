"""Fitting and validating NTCP models on a clinic's own cohort."""
