"""Has matplotlib draw a character that its font lacks with a font that has it.

The setting font.family could do that, but styles and seaborn's themes replace it, and
every font in it costs time and a descriptor for each style of text. Here a font joins
only once some text needs it.

matplotlib also draws each line from left to right, a character at a time. So Arabic and
Hebrew are joined and ordered here first, unless the code has seen to that.
"""

from __future__ import annotations

import functools
import glob
import re
import sys
from typing import Any

from matplotlib import font_manager, ft2font

PATTERNS = (
    "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf",
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
    "/usr/share/fonts/truetype/noto/NotoSans?*-Regular.ttf",
    "/usr/share/fonts/truetype/ancient-scripts/Symbola*.ttf",
)
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
# The shapes of Arabic letters, or a word that starts with a final letter of Hebrew.
ARRANGED = re.compile(r"[\ufb50-\ufdef\ufe70-\ufefc]|\b[\u05da\u05dd\u05df\u05e3\u05e5][\u05d0-\u05ea]")
FORMULA = re.compile(r"(?<!\\)\$.*?(?<!\\)\$")
# Stand-ins for formulas, which count as left-to-right letters.
PRIVATE = 0xF0000


@functools.cache
def arrangers() -> tuple[Any, Any]:
    before = set(sys.modules)
    import arabic_reshaper
    from bidi.algorithm import get_display

    # Its being there is to mean that the code has imported it.
    for name in sys.modules.keys() - before:
        if name.partition(".")[0] == "bidi":
            del sys.modules[name]
    return arabic_reshaper.ArabicReshaper({"delete_harakat": False}).reshape, get_display


def as_drawn(line: str, has_formulas: bool) -> str:
    """Return a line with its letters in their joined shapes, in order from left to right."""
    if not RIGHT_TO_LEFT.search(line) or ARRANGED.search(line):
        return line
    if "bidi" in sys.modules and not re.search("[\u0600-\u06ff]", line):
        return line  # Hebrew need not show that it has been turned
    try:
        join, order = arrangers()
    except ImportError:
        return line
    formulas = {PRIVATE + i: f for i, f in enumerate(FORMULA.findall(line) if has_formulas else [])}
    for stand_in, formula in formulas.items():
        line = line.replace(formula, chr(stand_in), 1)
    # get_display fails on the isolates, which are newer than it.
    return str(order(join(re.sub("[\u2066-\u2069]", "", line)))).translate(formulas)


def add_fallbacks(text_class: Any) -> None:
    manager = font_manager.FontManager
    find, preprocess = manager._find_fonts_by_props, text_class._preprocess_math
    seen = {"\N{MINUS SIGN}"}  # on most axes
    needed: list[str] = []

    def preprocess_noting_fonts(self: Any, text: str) -> Any:
        text, is_math = preprocess(self, text)
        # From 3.11 on, matplotlib has a layout engine that does it.
        if not text.isascii() and is_math != "TeX" and not hasattr(ft2font, "__libraqm_version__"):
            text = as_drawn(text, is_math)
        missing = {c for c in text if not c.isascii()} - seen
        if missing:
            seen.update(missing)
            for path in (path for pattern in PATTERNS for path in sorted(glob.glob(pattern))):
                font = ft2font.FT2Font(path)
                found = {c for c in missing if font.get_char_index(ord(c))}
                if found and path not in needed:
                    needed.append(path)
                missing -= found
                if not missing:
                    break
        return text, is_math

    def find_with_fallbacks(self: Any, prop: Any, fontext: str = "ttf", *args: Any, **kwargs: Any) -> Any:
        found = find(self, prop, fontext, *args, **kwargs)
        return [*found, *(path for path in needed if path not in found)] if fontext == "ttf" else found

    manager._find_fonts_by_props, text_class._preprocess_math = find_with_fallbacks, preprocess_noting_fonts
