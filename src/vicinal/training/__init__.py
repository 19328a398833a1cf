"""One training loop for every task, with its losses, metrics and scores."""
