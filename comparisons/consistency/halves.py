"""Every check of a model against itself."""

from bayestwin.comparisons.backends.capabilities import own_distributions_of, own_gradient_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.consistency.gradient import gradient_check
from bayestwin.comparisons.consistency.simulation import simulation_check
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.settings import MODEL_SHARE, Settings


def against_itself(exploration: Exploration, settings: Settings) -> list[Check]:
    """There are none if the model's library derives each half from the other."""
    gradient = own_gradient_of(exploration.density)
    checks = [gradient_check(exploration, gradient)] if gradient else []
    written = list(own_distributions_of(exploration.density))
    for halves in written:
        rate = MODEL_SHARE * settings.false_alarm_rate / len(written)
        checks += filter(None, [simulation_check(exploration, halves, rate)])
    return checks
