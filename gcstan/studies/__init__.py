"""Simulation studies: many fits to simulated data."""
