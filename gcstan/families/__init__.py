"""Count distributions, and the likelihood of a response under them, in Python and in Stan."""
