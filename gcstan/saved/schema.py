"""The names in a saved fit, and the class and fields that each is read into.

The names on the left are the file format, and never change. Those on the right may.
"""

from collections.abc import Callable
from typing import Any

from gcstan import priors
from gcstan.engines.draws import Draws, Pointwise
from gcstan.expressions.coding import Product, Variable
from gcstan.expressions.expression import Expression
from gcstan.families.likelihood import Likelihood
from gcstan.families.registry import Family, get_family
from gcstan.inputs.graph import Graph
from gcstan.inputs.polygons import Outlines
from gcstan.priors.base import Hyperparameter
from gcstan.record import Record
from gcstan.specification import Predictor, Specification
from gcstan.terms import covariances
from gcstan.terms.autoregression import Autoregression
from gcstan.terms.axis import Axis
from gcstan.terms.base import Block
from gcstan.terms.groups import GroupEffects
from gcstan.terms.linear import Linear
from gcstan.terms.modifier import Modifier
from gcstan.terms.mrf import MarkovField
from gcstan.terms.seasonal import Seasonal
from gcstan.terms.smooth import Smooth, TensorSmooth
from gcstan.terms.spacetime import SpaceTime
from gcstan.terms.splines import Spline
from gcstan.terms.timeline import Timeline
from gcstan.terms.walk import RandomWalk


class Kind:
    """A kind of object in the file.

    Each word of ``entries`` is ``name_in_the_file=field``, or one name for both. ``implied`` are the fields
    that the kind itself settles; a record is written as the first kind of its class that it agrees with.
    ``check`` raises a GcstanError for a record that only another version can use.
    """

    def __init__(
        self, record: type[Record], entries: str, check: Callable[[Any], object] | None = None, **implied: Any
    ) -> None:
        self.record, self.check, self.implied = record, check, implied
        self.fields = {word.partition("=")[0]: word.rpartition("=")[2] for word in entries.split()}


_TERM = "label blocks hyperparameters"
_BASIS = f"{_TERM} by expansion"
_IN_TIME = f"{_BASIS} times=timeline"
_ON_MAP = f"{_BASIS} structure=model column graph observed_regions=regions_with_rows"
_LOG_DETERMINANT = "log_determinant=log_determinant_of_penalty"

KINDS = {
    # The model
    "model": Kind(
        Specification, "formulas data response=likelihood predictors family_parameter=dispersion maps=graphs"
    ),
    "response": Kind(Likelihood, "family counts least=low most=high lower_bound=lb upper_bound=ub weights"),
    "family": Kind(Family, "name link", lambda family: get_family(family.name, family.link)),
    "predictor": Kind(Predictor, "of=name fixed=linear terms"),
    "hyperparameter": Kind(Hyperparameter, "label role prior default_prior=default"),
    # Fixed effects
    "fixed_effects": Kind(
        Linear,
        "labels products offsets centres scales intercept_columns=intercepts priors prior_is_stated=stated "
        "shrinkage left_out aliased relations",
    ),
    "product": Kind(Product, "covariates=variables drops_reference=reduced"),
    "numeric": Kind(Variable, "expression", levels=None, logical=False),
    "factor": Kind(Variable, "expression levels", logical=False),
    "logical": Kind(Variable, "expression", levels=("False", "True"), logical=True),
    "expression": Kind(Expression, "text constants=state", lambda expression: expression.tree),
    # Terms
    "groups": Kind(GroupEffects, f"{_TERM} columns=factors levels effects=slopes effect_names=names"),
    "s": Kind(Smooth, f"{_BASIS} basis=spline"),
    "te": Kind(TensorSmooth, f"{_BASIS} bases=margins"),
    "rw": Kind(RandomWalk, f"{_IN_TIME} order penalty_scale=scaling"),
    "ar1": Kind(Autoregression, _IN_TIME),
    "seasonal": Kind(Seasonal, f"{_IN_TIME} period=seasons penalty_scale=scaling"),
    "mrf": Kind(MarkovField, _ON_MAP),
    "spacetime": Kind(
        SpaceTime,
        f"{_ON_MAP} times=timeline icar_in_space=spatial walk_in_time=temporal scaled=scale "
        "walk_penalty_scale=time_scaling",
    ),
    # Their bases
    "by_number": Kind(Modifier, "expression divisor=spread", level=None, levels=()),
    "by_level": Kind(Modifier, "expression level levels", spread=1.0),
    "bspline": Kind(Spline, "axis lower=low upper=high functions=size cyclic knots"),
    "time_grid": Kind(Timeline, "axis origin step nodes period regular"),
    "number_axis": Kind(Axis, "expression", dated=False, day_of_month=None, zone=None, elapsed=False),
    "day_axis": Kind(Axis, "expression zone", dated=True, day_of_month=None, elapsed=False),
    "elapsed_axis": Kind(Axis, "expression zone", dated=True, day_of_month=None, elapsed=True),
    "month_axis": Kind(Axis, "expression zone day=day_of_month", dated=True, elapsed=False),
    "graph": Kind(Graph, "ids edges outlines numbered"),
    "outlines": Kind(Outlines, "ids points ring_starts=starts ring_regions=regions geographic"),
    # Their penalties
    "block": Kind(Block, "penalty_roots=roots constraints precision=covariance hyperparameters"),
    "known_precision": Kind(covariances.Known, _LOG_DETERMINANT),
    "scaled_precision": Kind(covariances.Scaled, f"rank {_LOG_DETERMINANT}"),
    "bym2_precision": Kind(covariances.VarianceShare, f"rank {_LOG_DETERMINANT} structured"),
    "tensor_precision": Kind(covariances.KroneckerSum, "eigenvalues log_determinant=log_determinant_shift"),
    "ar1_precision": Kind(covariances.Autoregressive, "times=size"),
    "correlated_precision": Kind(covariances.Correlated, "effects groups"),
    # Priors, as users spell them
    "AdaptiveLasso": Kind(priors.AdaptiveLasso, "scale shape"),
    "Beta": Kind(priors.Beta, "a b"),
    "ElasticNet": Kind(priors.ElasticNet, "scale ridge"),
    "Gamma": Kind(priors.Gamma, "shape rate"),
    "GammaPrecision": Kind(priors.GammaPrecision, "shape rate"),
    "HalfCauchy": Kind(priors.HalfCauchy, "scale"),
    "HalfNormal": Kind(priors.HalfNormal, "scale"),
    "Horseshoe": Kind(priors.Horseshoe, "scale"),
    "LKJ": Kind(priors.LKJ, "eta later_effects"),
    "Lasso": Kind(priors.Lasso, "scale"),
    "NCG": Kind(priors.NCG, "order c phi"),
    "Normal": Kind(priors.Normal, "mean sd"),
    "PCDispersion": Kind(priors.PCDispersion, "rate ratio"),
    "PCExcess": Kind(priors.PCExcess, "rate"),
    "PCMix": Kind(priors.PCMix, "u a eigenvalues=variances multiplicities=weights"),
    "PCScale": Kind(priors.PCScale, "u a"),
    "PCShape": Kind(priors.PCShape, "rate"),
    "SignedBeta": Kind(priors.SignedBeta, "a b"),
    "StudentT": Kind(priors.StudentT, "df mean scale"),
    "UniformPrecision": Kind(priors.UniformPrecision, "low high"),
    # The run. Its coefficients are netCDF variables of their own.
    "run": Kind(
        Draws,
        "method seed hyperparameters markov_chains=markov sample_stats other_parameters=extras facts "
        "problems pointwise",
        coefficients=None,
    ),
    "pointwise": Kind(
        Pointwise,
        "mean_log_likelihood variance_log_likelihood log_mean_likelihood log_cpo pit_low pit_high unreliable",
        pareto_k=None,
    ),
}
