"""NTCP as a cost to minimise, and the terms that make it safe to."""

from bridge.optimise.cost import NtcpCost
from bridge.optimise.holds import CoverageHold, MaximumHold
from bridge.optimise.terms import Cost, UniformDose

__all__ = ["Cost", "CoverageHold", "MaximumHold", "NtcpCost", "UniformDose"]
