"""The second route: any Gaussian block in closed form, and the other numbers by integration."""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import non_centred
from bayestwin.comparisons.backends.coordinates import angles_of, discrete_mask
from bayestwin.comparisons.density.exploration import FEWEST_OF_MANY, Exploration
from bayestwin.comparisons.derivation import rays, refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.grid_route import MOST_ON_GRID, GridRoute, too_sharp
from bayestwin.comparisons.derivation.independent_search import SearchPoints
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.derivation.numerical.route import NumericalRoute
from bayestwin.comparisons.derivation.routes import Posterior, Route


class BlockRoute:
    """Those are on a grid if one can take them. If not, and there is a `request` for it, they get a
    numerical reference. The block shrinks if the search finds places where it is not Gaussian."""

    _integration: Route

    def __init__(
        self, exploration: Exploration, work: float, request: ReferenceRequest | None
    ) -> None:
        self._exploration, self._work, self._request = exploration, work, request
        self._held, self._is_proper, self._misses = exploration.scattered[:0], False, 0
        self._start()

    def attempt(self, search: SearchPoints) -> Array:
        collapsed = self._collapsed
        tested, concave = search.affordable(collapsed.work), collapsed.density.structure.concave
        if concave.is_gaussian and set(collapsed.block) <= set(concave.names):
            tested = tested[:FEWEST_OF_MANY]  # They only confirm what the model's formulas prove.
        if len(unfit := collapsed.unfit(tested)):
            self._held = np.vstack([self._held, unfit[:2]])
            self._start()
            return unfit
        if not self._is_proper:
            if names := rays.improper_along(
                collapsed, rays.directions(collapsed, search.particles)
            ):
                raise refusals.improper(names)
            self._is_proper = True
            if self._request and collapsed.dimension >= MOST_ON_GRID:
                _require_no_funnel(collapsed, search.particles)
        try:
            missed = self._integration.attempt(search)
            if not len(missed):
                self._posterior = self._integration.result()
        except refusals.GridFailed:
            if not self._leave_the_grid():
                raise
            return self.attempt(search)
        # In three dimensions, each further attempt at a grid would take many seconds.
        self._misses += bool(len(missed)) and collapsed.dimension == MOST_ON_GRID
        if self._misses > 1:
            self._leave_the_grid()
        return missed

    def _leave_the_grid(self) -> bool:
        """Changes to a numerical reference, if it can. Returns whether it did."""
        reference = self._reference() if isinstance(self._integration, GridRoute) else None
        self._integration = reference or self._integration
        return reference is not None

    def _reference(self) -> Route | None:
        """The route that can stand in for a grid, if one can."""
        if not self._request or discrete_mask(self._collapsed.density).any():
            return None
        return NumericalRoute(self._collapsed, self._work, self._request)

    def result(self) -> Posterior:
        return self._posterior

    def _start(self) -> None:
        self._collapsed = collapsed = Collapsed(self._exploration, self._held)
        if self._request and (collapsed.dimension > MOST_ON_GRID or too_sharp(collapsed)):
            self._integration = NumericalRoute(collapsed, self._work, self._request)
        else:
            try:
                self._integration = GridRoute(collapsed, self._work, self._request)
            except refusals.GridFailed:
                if not (reference := self._reference()):
                    raise
                self._integration = reference
        if angles := angles_of(collapsed.density):
            raise refusals.angles(angles)


def _require_no_funnel(collapsed: Collapsed, particles: Array) -> None:
    """Under a Gaussian, the log density varies as little as it can. A funnel's neck adds to that,
    so the form of the model in which it varies less is the easier to integrate."""
    density = collapsed.density
    if other := non_centred(density, collapsed.rest):
        moved = other.positions(density.values(particles))
        if np.std(other.log_density(moved)) < np.std(density.log_density(particles)):
            raise refusals.Funnel(other)
