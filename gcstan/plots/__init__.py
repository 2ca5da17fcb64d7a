"""Figures of a fit, and the report that gathers them. Importing its modules imports Matplotlib."""
