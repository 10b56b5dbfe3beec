"""Prints, as JSON, the form values and comments on each page of the PDF named first.

If it has ticks, it is copied to the second name with each drawn as text, which Poppler
then sets beside its label.
"""

import json
import pathlib
import subprocess
import sys
from typing import Any
from xml.etree import ElementTree

from pdf_copy import Copy, generic, open_pdf, parsed, stream

RADIO, PUSH_BUTTON, PASSWORD = 1 << 15, 1 << 16, 1 << 13
HIDDEN = 2
MARKUP = {
    "/StrikeOut": "struck out",
    "/Highlight": "highlighted",
    "/Underline": "underlined",
    "/Squiggly": "underlined",
    "/Redact": "to be redacted",
}
DRAWN = ("/Ink", "/Line", "/Square", "/Circle", "/Polygon", "/PolyLine")
TICKS = ("[x] ", "[ ] ", "(x) ", "( ) ")
# Poppler would drop or widen a space, so this sign (¤) is drawn, and pdfremarks.go puts that back.
EMPTY = b"\xa8"
# Each look-up of the words under a mark starts a process.
MAX_LOOKUPS = 40


def line(value: Any) -> str:
    if hasattr(value, "get_data"):
        value = generic.create_string_object(value.get_data())
    return " ".join(str(value).split())


def lineage(field: Any) -> list[Any]:
    """Returns a field and those that it inherits from. They may form a circle."""
    fields = [field]
    while "/Parent" in fields[-1] and len(fields) < 32:
        fields.append(fields[-1]["/Parent"])
    return fields


def form_field(widget: Any) -> str:
    fields = lineage(widget)

    def get(key: str, usual: Any = "") -> Any:
        return next(
            (f[key] for f in fields if key in f and not isinstance(f[key], generic.NullObject)), usual
        )

    name = line(get("/TU") or ".".join(str(f["/T"]) for f in reversed(fields) if "/T" in f))
    kind, flags, value = get("/FT"), int(get("/Ff", 0)), get("/V")
    if kind == "/Btn":
        if flags & PUSH_BUTTON:
            return ""
        looks = widget["/AP"].get("/N", {}).get_object() if "/AP" in widget and "/N" in widget["/AP"] else {}
        states = [] if hasattr(looks, "get_data") else [s for s in looks if s != "/Off"]
        shown = str(widget["/AS"] if "/AS" in widget else value)
        on = shown not in ("", "/Off") and (not states or shown in states)
        choice = states[0][1:] if states and states[0] not in ("/Yes", "/On", "/1") else ""
        if choice.isdigit() and int(choice) < len(get("/Opt", [])):
            choice = line(get("/Opt")[int(choice)])
        mark = "x" if on else " "
        return (f"({mark}) " if flags & RADIO else f"[{mark}] ") + name + (f": {choice}" if choice else "")
    if kind == "/Sig":
        return f"{name}: [{'signed, which is not checked here' if value else 'not signed'}]"
    if kind == "/Ch":
        options = [option.get_object() for option in get("/Opt", [])]
        labels = {
            str(option[0]): option[1] for option in options if isinstance(option, list) and len(option) == 2
        }
        chosen = ", ".join(
            line(labels.get(str(v), v)) for v in (value if isinstance(value, list) else [value])
        )
        return f"{name}: [selected: {chosen or 'nothing'}]"
    if flags & PASSWORD:
        return f"{name}: [password field]"
    return f"{name}: [field: {line(value)}]" if line(value) else f"{name}: [empty field]"


class Remarks:
    def __init__(self, path: str) -> None:
        self.path, self.lookups = path, 0

    def words_under(self, number: int, page: Any, mark: Any) -> str:
        corners = [float(n) for n in mark["/QuadPoints"]] if "/QuadPoints" in mark else []
        boxes = [corners[i : i + 8] for i in range(0, len(corners) - 7, 8)] or [
            [float(n) for n in mark["/Rect"]]
        ]
        self.lookups += len(boxes)
        if self.lookups > MAX_LOOKUPS or page.rotation % 360:
            return "some words on this page"
        words = []
        for box in boxes:
            xs, ys = box[0::2], box[1::2]
            # In tenths of a point, and a little inside, to miss the neighbouring letters.
            area = {"-x": min(xs) - float(page.mediabox.left) + 1, "-y": float(page.mediabox.top) - max(ys)}
            area |= {"-W": max(xs) - min(xs) - 2, "-H": max(ys) - min(ys)}
            options = [word for key, n in area.items() for word in (key, str(max(round(10 * n), 1)))]
            command = [
                "/usr/bin/pdftotext",
                "-r",
                "720",
                "-f",
                str(number),
                "-l",
                str(number),
                *options,
                self.path,
                "-",
            ]
            words.append(
                subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")
            )
        return line(" ".join(words)) or "some words on this page"

    def of(self, number: int, page: Any, note: Any) -> str:
        kind = note.get("/Subtype")
        if int(note["/F"] if "/F" in note else 0) & HIDDEN or kind in ("/Link", "/Popup", "/FreeText"):
            return ""
        if kind == "/Widget":
            return form_field(note)
        said = line(note["/Contents"]) if "/Contents" in note else ""
        if kind in MARKUP:
            return f"[{MARKUP[kind]}: {self.words_under(number, page, note)}" + (
                f"; comment: {said}]" if said else "]"
            )
        label = {"/Caret": "inserted", "/FileAttachment": "attached file left out", "/Stamp": "stamp"}.get(
            kind
        )
        if kind in DRAWN:
            label = "drawing"
        if kind == "/Stamp" and "/Name" in note:
            said = said or note["/Name"][1:]
        return f"[{label or 'comment'}: {said}]" if said else f"[{label}]" if label else ""


def as_text(copy: Copy, page: Any, widget: Any, tick: str) -> Any:
    """Return an annotation that has a tick's place, and writes it out."""
    x1, y1, x2, y2 = (float(n) for n in widget["/Rect"])
    cos, sin = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}.get(page.rotation % 360, (1, 0))
    width, height = abs(cos * (x2 - x1) + sin * (y2 - y1)), abs(cos * (y2 - y1) + sin * (x2 - x1))
    size = max(min(height, width / 1.25, 10), 1)
    look = parsed(
        f"<< /Subtype /Form /BBox [0 0 {width:f} {height:f}] /Matrix [{cos} {sin} {-sin} {cos} 0 0] "
        "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>"
    )
    codes = tick.encode().replace(b" ", EMPTY).hex()
    drawing = f"BT /F {size:f} Tf 0 {height / 2 - size * 0.35:f} Td <{codes}> Tj ET"
    stamp = parsed(f"<< /Subtype /Stamp /Rect [{x1:f} {y1:f} {x2:f} {y2:f}] /AP << >> >>")
    stamp["/AP"][generic.NameObject("/N")] = copy.add(stream(look, drawing.encode()))
    return stamp


def draw_ticks(reader: Any, ticks: dict[int, dict[int, str]], path: str) -> None:
    copy = Copy(reader)
    for number, marks in ticks.items():
        page = copy.reader.pages[number - 1]
        notes = [
            as_text(copy, page, note.get_object(), marks[i]) if i in marks else note
            for i, note in enumerate(page["/Annots"])
        ]
        page[generic.NameObject("/Annots")] = generic.ArrayObject(notes)
        copy.replace(page.indirect_reference, page)
    copy.save(path)


def xfa_values(reader: Any, listed: str) -> list[str]:
    """Return the values that an XFA form holds, and its plain fields do not."""
    root = reader.trailer["/Root"]
    form = root["/AcroForm"]["/XFA"] if "/AcroForm" in root and "/XFA" in root["/AcroForm"] else []
    if isinstance(form, list):
        form = dict(zip(form[0::2], form[1::2], strict=False)).get("datasets")
    data = ElementTree.fromstring(form.get_object().get_data().strip()) if form is not None else None
    values = []
    for top in data.iterfind(".//{http://www.xfa.org/schema/xfa-data/1.0/}data") if data is not None else ():
        for field in top.iter():
            value = line(field.text or "")
            is_picture = any(name.endswith("contentType") for name in field.attrib)
            is_listed = f"[field: {value}]" in listed or value in ("0", "Off") and "\n[ ] " in listed
            if value and not is_picture and not is_listed:
                values.append(f"{field.tag.rpartition('}')[2]}: [field: {value}]")
    return values


def main() -> None:
    reader, remarks = open_pdf(sys.argv[1]), Remarks(sys.argv[1])
    pages: dict[int, str] = {}
    ticks: dict[int, dict[int, str]] = {}
    for number, page in enumerate(reader.pages, 1):
        lines: list[str] = []
        for note in page["/Annots"] if "/Annots" in page and isinstance(page["/Annots"], list) else []:
            try:
                text = remarks.of(number, page, note.get_object())
                if text.startswith(TICKS) and "/Rect" in note.get_object():
                    ticks.setdefault(number, {})[len(lines)] = text[:3]
            except (AttributeError, LookupError, TypeError, ValueError):
                text = "[a damaged form field or comment is left out]"
            lines.append(text)
        if any(lines):
            pages[number] = "\nForm fields and comments on this page:\n" + "".join(
                text + "\n" for text in lines if text
            )
    notes = []
    # Neither is a reason to lose what has been listed.
    try:
        if values := xfa_values(reader, "".join(pages.values())):
            pages[1] = "\n".join([pages.get(1, ""), "Values in the XFA form, of all pages:", *values, ""])
    except Exception:
        notes.append("The PDF holds a damaged XFA form. Values that are saved only there are left out.")
    try:
        if ticks:
            draw_ticks(reader, ticks, sys.argv[2])
    except Exception:
        notes.append("The ticks could not be set beside their labels, and are only listed.")
        pathlib.Path(sys.argv[2]).unlink(missing_ok=True)
    json.dump({"pages": pages, "notes": notes}, sys.stdout)


main()
