"""Prints the xls file named by the argument as an xlsx file, with only the parts that are read."""

import io
import sys
import zipfile
from html import escape
from typing import Any

try:
    import xlrd
except ImportError:
    print("xlrd", file=sys.stderr)
    sys.exit(3)


def xml(text: str) -> str:
    return escape("".join(c if c >= " " or c in "\t\n" else " " for c in text if c != "\r"))


def font(book: Any, index: int) -> str:
    if index >= len(book.font_list):
        return ""
    f = book.font_list[index]
    script = {1: "superscript", 2: "subscript"}.get(f.escapement, "baseline")
    return f'<name val="{xml(f.name)}"/><strike val="{int(f.struck_out)}"/><vertAlign val="{script}"/>'


def styles(book: Any) -> str:
    # The codes that xlrd supplies for built-in dates are American, but they still mean dates.
    formats = "".join(
        f'<numFmt numFmtId="{key}" formatCode="{xml(f.format_str)}"/>'
        for key, f in book.format_map.items()
        if f.format_str
    )
    fonts = "".join(f"<font>{font(book, i)}</font>" for i in range(len(book.font_list)))
    cells = "".join(f'<xf numFmtId="{xf.format_key}" fontId="{xf.font_index}"/>' for xf in book.xf_list)
    return f"<styleSheet>{formats}{fonts}<cellXfs>{cells}</cellXfs></styleSheet>"


def cell(sheet: Any, row: int, column: int) -> str:
    c = sheet.cell(row, column)
    if c.ctype == xlrd.XL_CELL_TEXT:
        runs = [
            (0, ""),
            *(
                (at, f"<rPr>{font(sheet.book, f)}</rPr>")
                for at, f in sheet.rich_text_runlist_map.get((row, column), [])
            ),
        ]
        ends = [at for at, _ in runs[1:]] + [len(c.value)]
        text = "".join(f"<r>{look}<t>{xml(c.value[at:end])}</t></r>" for (at, look), end in zip(runs, ends))
        return f'<c s="{c.xf_index}" t="inlineStr"><is>{text}</is></c>'
    if c.ctype == xlrd.XL_CELL_ERROR:
        return f'<c t="e"><v>{xlrd.error_text_from_code.get(c.value, "#ERROR!")}</v></c>'
    if c.value == "":
        return "<c/>"
    kind = "b" if c.ctype == xlrd.XL_CELL_BOOLEAN else "n"
    return f'<c s="{c.xf_index}" t="{kind}"><v>{repr(c.value).removesuffix(".0")}</v></c>'


def write_sheet(out: zipfile.ZipFile, number: int, sheet: Any) -> None:
    parts = [
        f'<col min="{i + 1}" max="{i + 1}" hidden="1"/>'
        for i, c in sorted(sheet.colinfo_map.items())
        if c.hidden and i < sheet.ncols
    ]
    for row in range(sheet.nrows):
        hidden = int(row in sheet.rowinfo_map and sheet.rowinfo_map[row].hidden)
        parts.append(
            f'<row hidden="{hidden}">{"".join(cell(sheet, row, i) for i in range(sheet.row_len(row)))}</row>'
        )
    for top, bottom, left, right in sheet.merged_cells:
        parts.append(f'<mergeCell ref="{xlrd.cellname(top, left)}:{xlrd.cellname(bottom - 1, right - 1)}"/>')
    links = [f'<Relationship Type="comments" Target="/comments{number}.xml"/>']
    for i, link in enumerate(sheet.hyperlink_list):
        if link.type == "url":
            parts.append(f'<hyperlink ref="{xlrd.cellname(link.frowx, link.fcolx)}" r:id="{i}"/>')
            links.append(f'<Relationship Id="{i}" Target="{xml(link.url_or_path)}" TargetMode="External"/>')
    comments = "".join(
        f'<comment ref="{xlrd.cellname(*at)}"><t>{xml(note.text)}</t></comment>'
        for at, note in sheet.cell_note_map.items()
    )
    out.writestr(f"xl/worksheets/sheet{number}.xml", f"<worksheet>{''.join(parts)}</worksheet>")
    out.writestr(
        f"xl/worksheets/_rels/sheet{number}.xml.rels", f"<Relationships>{''.join(links)}</Relationships>"
    )
    out.writestr(f"comments{number}.xml", f"<comments>{comments}</comments>")


def main() -> None:
    book = xlrd.open_workbook(sys.argv[1], formatting_info=True, ragged_rows=True, logfile=sys.stderr)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        sheets = "".join(
            f'<sheet name="{xml(s.name)}" state="{"hidden" if s.visibility else "visible"}"/>'
            for s in book.sheets()
        )
        out.writestr(
            "xl/workbook.xml", f'<workbook><workbookPr date1904="{book.datemode}"/>{sheets}</workbook>'
        )
        out.writestr("xl/styles.xml", styles(book))
        for number, sheet in enumerate(book.sheets(), 1):
            write_sheet(out, number, sheet)
    sys.stdout.buffer.write(file.getvalue())


main()
