"""The dose engine: sampling, DVHs and spatial metrics, on arrays only."""
