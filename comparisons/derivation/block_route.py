"""The second route: any Gaussian block in closed form, and the other numbers by integration."""

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import angles_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation import rays, refusals
from bayestwin.comparisons.derivation.collapsed import Collapsed
from bayestwin.comparisons.derivation.grid_route import MOST_ON_GRID, GridRoute, too_sharp
from bayestwin.comparisons.derivation.independent_search import SearchPoints
from bayestwin.comparisons.derivation.numerical.route import NumericalRoute, ReferenceRequest
from bayestwin.comparisons.derivation.routes import Posterior, Route


class BlockRoute:
    """Those are on a grid if one can take them. If not, and there is a `request` for it, they get a
    numerical reference. The block shrinks if the search finds places where it is not Gaussian."""

    def __init__(
        self, exploration: Exploration, work: float, request: ReferenceRequest | None
    ) -> None:
        self._exploration, self._work, self._request = exploration, work, request
        self._held, self._is_proper = exploration.scattered[:0], False
        self._start()

    def attempt(self, search: SearchPoints) -> Array:
        collapsed = self._collapsed
        if len(unfit := collapsed.unfit(search.affordable(collapsed.work))):
            self._held = np.vstack([self._held, unfit[:2]])
            self._start()
            return unfit
        if not self._is_proper:
            if names := rays.improper_along(
                collapsed, rays.directions(collapsed, search.particles)
            ):
                raise refusals.improper(names)
            self._is_proper = True
        return self._integration.attempt(search)

    def result(self) -> Posterior:
        return self._integration.result()

    def _start(self) -> None:
        self._collapsed = collapsed = Collapsed(self._exploration, self._held)
        self._integration: Route
        if self._request and (collapsed.dimension > MOST_ON_GRID or too_sharp(collapsed)):
            self._integration = NumericalRoute(collapsed, self._work, self._request)
        else:
            self._integration = GridRoute(collapsed, self._work)
        if angles := angles_of(collapsed.density):
            raise refusals.angles(angles)
