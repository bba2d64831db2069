"""The node's worklist pages, JSON API, and health and metrics endpoints."""
