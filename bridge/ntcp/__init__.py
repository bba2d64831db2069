"""NTCP models, their covariates and the organs that they need."""
