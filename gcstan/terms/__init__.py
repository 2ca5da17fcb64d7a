"""The kinds of term. Each describes itself to the engines as Gaussian blocks."""
