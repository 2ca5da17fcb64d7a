"""Times Bambi with nutpie, in the Python that has them. Prints what brms.R does.

python bambi_fit.py DATA FORMULA FAMILY CORES
"""

import sys
import time

import arviz as az
import bambi
import pandas as pd


def fit(data, formula, family, cores, seed):
    model = bambi.Model(formula, data, family=family.replace("negbinomial", "negativebinomial"))
    # tune=None leaves the warm-up to nutpie, whose default is shorter than Bambi's.
    return model.fit(
        inference_method="nutpie", tune=None, chains=4, cores=int(cores), random_seed=seed, progressbar=False
    )


if __name__ == "__main__":
    job = pd.read_csv(sys.argv[1]), *sys.argv[2:]
    fit(*job, seed=1)
    clock = time.time()
    posterior = fit(*job, seed=2).posterior.to_dataset()
    seconds = time.time() - clock
    # Coefficients and hyperparameters, as for the others: not each group's effect.
    names = [name for name in posterior if "|" not in name or name.endswith("_sigma")]
    ess = min(float(values.min()) for values in az.ess(posterior[names], method="bulk").data_vars.values())
    print("RESULT", clock, seconds, posterior.attrs["sampling_time"], ess)
