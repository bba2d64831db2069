"""The service: intake, store, ledger, workers, delivery and the web worklist."""
