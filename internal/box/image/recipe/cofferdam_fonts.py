"""Has matplotlib draw a character that its font lacks with a font that has it.

The setting font.family could do that, but styles and seaborn's themes replace it, and
every font in it costs time and a descriptor for each style of text. Here a font joins
only once some text needs it.
"""

from __future__ import annotations

import glob
from typing import Any

from matplotlib import font_manager, ft2font

PATTERNS = (
    "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf",
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
    "/usr/share/fonts/truetype/noto/NotoSans?*-Regular.ttf",
    "/usr/share/fonts/truetype/ancient-scripts/Symbola*.ttf",
)


def add_fallbacks(text_class: Any) -> None:
    manager = font_manager.FontManager
    find, preprocess = manager._find_fonts_by_props, text_class._preprocess_math
    seen = {"\N{MINUS SIGN}"}  # on most axes
    needed: list[str] = []

    def preprocess_noting_fonts(self: Any, text: str) -> Any:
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
        return preprocess(self, text)

    def find_with_fallbacks(self: Any, prop: Any, fontext: str = "ttf", *args: Any, **kwargs: Any) -> Any:
        found = find(self, prop, fontext, *args, **kwargs)
        return [*found, *(path for path in needed if path not in found)] if fontext == "ttf" else found

    manager._find_fonts_by_props, text_class._preprocess_math = find_with_fallbacks, preprocess_noting_fonts
