"""The public functions, what the modules share, and the checks of their arguments."""
