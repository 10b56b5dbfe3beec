"""The matplotlib backend in the box: showing a figure saves it for the agent to return."""

from __future__ import annotations

import os
import sys
from typing import Any

import matplotlib.backends
from cofferdam_notebook import CELL, FIGURES, figure_path
from matplotlib._pylab_helpers import Gcf
from matplotlib.artist import Artist
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

WORK = "/work/"
PICTURES = (".png", ".jpg", ".jpeg", ".webp")


class FigureManager(FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        show_once(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        for manager in sorted(Gcf.get_all_fig_managers(), key=lambda m: m.num):
            manager.show()
        # As when a person closes the windows, the next plot starts a new figure.
        Gcf.destroy_all()


class FigureCanvas(FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager
    returned_in: str | None = None

    def print_figure(self, filename: Any, *args: Any, **kwargs: Any) -> Any:
        result = super().print_figure(filename, *args, **kwargs)
        if isinstance(filename, (str, os.PathLike)):
            path, ending = os.path.splitext(os.path.abspath(filename))
            # matplotlib adds ".png" to a name that has no ending.
            if path.startswith((WORK, FIGURES)) and ending.lower() in ("", *PICTURES):
                self.returned_in, self.figure.stale = CELL.call, False
        return result


def stand_in_for_agg() -> None:
    """Code written for a server calls matplotlib.use("Agg"), under which showing would do nothing."""
    registry = getattr(matplotlib.backends, "backend_registry", None)  # from matplotlib 3.9 on
    if registry:
        load, this = registry.load_backend_module, sys.modules[__name__]
        registry.load_backend_module = lambda name: this if name.lower() == "agg" else load(name)


stand_in_for_agg()


def is_plot(value: object) -> bool:
    """Say whether a value is what a plotting call returns: an artist, or a nest of them."""
    if isinstance(value, (list, tuple)):
        return any(is_plot(item) for item in (*value[:1], *value[-1:]))
    if type(value).__name__ == "ndarray" and getattr(value, "dtype", None) == "O":
        return is_plot(list(getattr(value, "flat", ()))[:1])
    return isinstance(figure_of(value) or value, Artist)


def figure_of(value: object) -> Any:
    """Return a figure, or the one that an artist or one of seaborn's grids is drawn on."""
    if isinstance(value, Artist) or type(value).__module__.startswith("seaborn."):
        return getattr(getattr(value, "figure", None), "figure", None)
    return None


def show(plot: object) -> None:
    """Show the open figures, or the plot's own if it is not among them."""
    figure = figure_of(plot)
    if figure is None or any(manager.canvas.figure is figure for manager in Gcf.get_all_fig_managers()):
        show_all()
    else:
        show_once(figure)


def show_once(figure: Any) -> None:
    # A figure saved in the working directory comes back already, unless it has changed since.
    if getattr(figure.canvas, "returned_in", None) != CELL.call or figure.stale:
        figure.savefig(figure_path())


def show_all() -> None:
    FigureManager.pyplot_show()
