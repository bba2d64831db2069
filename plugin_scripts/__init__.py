"""Scripts that run inside a planning system: Python 3.6 or later, and the standard library only."""
