"""Shows values and awaits at the top level, as a notebook does."""

from __future__ import annotations

import contextlib
import sys
import time
import types
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

FIGURES = "/var/tmp/figures"
IS_COROUTINE = 0x80  # inspect.CO_COROUTINE
# Past this a frame's rows are too long to read, and pandas says that it left some out.
MAX_COLUMNS = 200


class Cell:
    """What outlasts a statement: the event loop, and what the magics have asked for."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self.call = ""
        self.inline_plots = False
        self.at_end: list[Callable[[], None]] = []

    def run_coroutine(self, coroutine: Coroutine[Any, Any, object]) -> object:
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            # After an interrupt it would go on the next time that the loop ran.
            if task.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    self.loop.run_until_complete(task)

    def run_tasks_until_readable(self, fd: int) -> None:
        """Keep a session's servers and tasks going while other languages have their calls."""
        self.at_end.clear()
        if self.loop and not self.loop.is_closed() and not self.loop.is_running():
            self.loop.add_reader(fd, self.loop.stop)
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
            self.loop.remove_reader(fd)

    def end(self) -> None:
        while self.at_end:
            self.at_end.pop()()
        if self.inline_plots and "cofferdam_plots" in sys.modules:
            sys.modules["cofferdam_plots"].show_all()


CELL = Cell()


def evaluate(code: types.CodeType, namespace: dict[str, object]) -> object:
    value = eval(code, namespace)
    return CELL.run_coroutine(value) if code.co_flags & IS_COROUTINE else value


def figure_path() -> str:
    """The agent returns the pictures there, in the order of their names."""
    return f"{FIGURES}/figure-{time.monotonic_ns():020}.png"


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def show(value: Any) -> None:
    if value is not None:
        display(value)


def display(*values: Any, **_: object) -> None:
    """Show each value: a plot or an image as a picture, and anything else as text."""
    for value in values:
        plots = sys.modules.get("cofferdam_plots")
        if plots and plots.is_plot(value):
            plots.show(value)
        elif is_a(value, "PIL.Image", "Image"):
            show_image(value)
        elif is_a(value, "pandas.io.formats.style", "Styler"):
            print(value.to_string(delimiter="\t"), end="")
        elif is_a(value, "pandas", "DataFrame"):
            print(whole_frame(value))
        else:
            print(repr(value))


def whole_frame(frame: object) -> str:
    """By default pandas drops the columns that would not fit in a terminal."""
    pandas = sys.modules["pandas"]
    if pandas.get_option("display.max_columns") != 0:  # the code has chosen
        return repr(frame)
    with pandas.option_context("display.max_columns", MAX_COLUMNS, "display.expand_frame_repr", False):
        return repr(frame)


def show_image(image: Any, **_: object) -> None:
    in_png = image.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
    (image if in_png else image.convert("RGBA")).save(figure_path(), compress_level=1)


def catch_shown_images(source: bytes) -> None:
    """Pillow's show() looks for a viewer, and does nothing when there is none."""
    # Code that installs Pillow must get to import its own.
    if "PIL.Image" in sys.modules or b"PIL" in source and b"pillow" not in source.lower():
        with contextlib.suppress(ImportError):
            from PIL import Image

            Image._show = show_image
