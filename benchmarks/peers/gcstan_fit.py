"""Times gcstan's NUTS in a fresh process, as its peers are timed. Prints what brms.R does.

python gcstan_fit.py DATA FORMULA FAMILY CORES [GRAPH]
"""

import sys
import time

import gcstan


def fit(data, formula, family, cores, graph=None, *, seed):
    options = {"family": family, "cores": int(cores), "seed": seed, "progress": False}
    return gcstan.fit(formula, data, graph=graph, **options).summary()


if __name__ == "__main__":
    fit(*sys.argv[1:], seed=1)
    clock = time.time()
    summary = fit(*sys.argv[1:], seed=2)
    seconds = time.time() - clock
    # No allowance is made for gcstan's own overheads.
    print("RESULT", clock, seconds, seconds, summary["ess_bulk"].min())
