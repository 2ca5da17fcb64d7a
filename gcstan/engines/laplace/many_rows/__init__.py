"""A short route for many rows and few coefficients.

The log-likelihood is then nearly quadratic over the whole posterior. So a few passes over the rows condense
it into small dense matrices, on which the hyperparameters are integrated. A last pass corrects for what the
quadratic leaves out, and gives the route up if that is not small.
"""

from gcstan.engines.laplace.many_rows.route import Result, approximate

__all__ = ["Result", "approximate"]
