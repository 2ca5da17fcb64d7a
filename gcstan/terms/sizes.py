"""Refuse a term that is too large, from counts alone and before its matrices are made."""

from gcstan import limits
from gcstan.terms.request import Request
from gcstan.terms.timeline import make_timeline, period_in_steps


def check_coefficients(request: Request, size: int) -> None:
    """``size`` more coefficients, after those of the terms before."""
    total = size + sum(term.size for term in request.context.earlier)
    what = f"coefficients with {request.call.text}"
    limits.require(total, limits.COEFFICIENTS, what, "Use fewer groups, levels, regions or times.")


def check_levels(request: Request, levels: int) -> None:
    text, rows = request.call.text, len(request.context.data)
    remedy = "Merge levels, or let a slope vary between them, as in (1 + x|g)."
    limits.require(levels, limits.LEVELS, f"levels of by= in {text}", remedy)
    limits.require(rows * levels, limits.TERM_CELLS, f"rows × levels in {text}", remedy)


def check_field(request: Request, levels: int) -> None:
    regions = len(request.context.graph_for(request.call).ids)
    check_coefficients(request, levels * regions * (2 if request.call.options.get("model") == "bym2" else 1))


def check_process(request: Request, levels: int) -> None:
    call, cyclic = request.call, request.flag("cyclic", default=False)
    timeline = make_timeline(request, call.arguments[0], cyclic=cyclic)
    remedy = "Round the times, or use a smooth, s()."
    limits.require(timeline.size, limits.TIME_POINTS, f"time points in {call.text}", remedy)
    check_coefficients(request, levels * timeline.size)
    if call.name == "seasonal" and timeline.regular and (period := request.period()):
        seasons = period_in_steps(request, period, timeline.axis, timeline.step)
        cells = max(timeline.size, len(request.context.data)) * seasons
        remedy = "For a pattern that does not drift, use rw1() with cyclic=True."
        limits.require(cells, limits.TERM_CELLS, f"rows or time points × seasons in {call.text}", remedy)


def check_space_time(request: Request, regions: int, times: int) -> None:
    what = f"effects in {request.call.text}, for {regions:,} regions × {times:,} times"
    limits.require(regions * times, limits.SPACE_TIME_CELLS, what, "Use coarser times or regions.")
    check_coefficients(request, regions * times)


def check_group_effects(text: str, effects: int, *, correlated: bool) -> None:
    remedy = "For the levels of a factor f, write (1|g:f)."
    limits.require(effects, limits.LEVELS, f"effects for each group in {text}", remedy)
    if correlated:
        what = f"correlated effects in {text}"
        limits.require(effects, limits.CORRELATED_EFFECTS, what, f"Write || for independent ones. {remedy}")
