"""Expressions of a table's columns, and the linear columns that they make."""
