"""Speed and accuracy, measured. Each module runs with `python -m`, from the checkout."""
