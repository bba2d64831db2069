"""Decisions from NTCP: which plan, which modality, how much dose."""
