"""Everything that follows a fit, written once for the draws of any engine."""
