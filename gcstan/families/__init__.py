"""Count distributions, and the likelihood of a response under them, in Python and as parts of a Stan program."""
