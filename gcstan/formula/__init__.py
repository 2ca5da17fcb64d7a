"""From a formula and a table to a specification. No text of a formula is ever run as code."""
