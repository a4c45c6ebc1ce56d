"""One set of samples in each form of file that users bring."""

import gzip
import io
import json
import zipfile
from xml.sax.saxutils import escape

import polars as pl

from wheeltap_proto.times import DAY, to_datetime


def _text(header, rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in [*header, *rows])


def workbook(sheets):
    """The least that makes an xlsx file. Times are serial numbers with a date's style."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(place, value):
        if value in ("#N/A", "#DIV/0!"):
            return f'<c r="{place}" t="e"><v>{value}</v></c>'
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        if isinstance(value, float):
            return f'<c r="{place}"><v>{value}</v></c>'
        return f'<c r="{place}" s="1"><v>{value / DAY + 25569}</v></c>'

    def row(number, values):
        cells = (cell(f"{chr(65 + column)}{number}", value) for column, value in enumerate(values))
        return f'<row r="{number}">{"".join(cells)}</row>'

    def relations(targets):
        entries = "".join(
            f'<Relationship Id="{n}" Type="{links}/{t}" Target="{p}"/>' for n, t, p in targets
        )
        return f"<Relationships>{entries}</Relationships>"

    listed = "".join(
        f'<sheet name="{n}" sheetId="{i}" r:id="{n}"/>' for i, n in enumerate(sheets, 1)
    )
    parts = {
        "_rels/.rels": relations([("book", "officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{links}">'
        f"<sheets>{listed}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relations(
            (n, "worksheet", f"worksheets/{n}.xml") for n in sheets
        ),
        "xl/styles.xml": f"<styleSheet {main}>"
        '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        content = "".join(row(number, values) for number, values in enumerate(rows, 1))
        parts[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet {main}><sheetData>{content}</sheetData></worksheet>"
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def file_forms(samples):
    """File names and contents. The samples must be complete, and at whole seconds."""
    names, times = list(samples.names), samples.times.tolist()
    values, moments = samples.values.tolist(), [to_datetime(time) for time in times]

    def wide(pattern, spell=str):
        return [
            [f"{m:{pattern}}", *map(spell, row)] for m, row in zip(moments, values, strict=True)
        ]

    def with_comma(value):
        return str(value).replace(".", ",")

    iso, header = wide("%Y-%m-%d %H:%M:%S"), ["time", *names]
    long = [[row[0], *pair] for row in iso for pair in zip(names, row[1:], strict=True)]
    by_epoch = [[time // 1000, *row] for time, row in zip(times, values, strict=True)]
    parquet = io.BytesIO()
    pl.DataFrame(values, names, orient="row").with_columns(at=pl.Series(moments)).write_parquet(
        parquet
    )
    report = [
        ["Pump report"],
        ["Exported", "2026-02-03 10:00"],
        [],
        [f" {n.upper()} " for n in header],
    ]
    forms = {
        "plain.csv": _text([header], iso),
        "tabs.tsv": _text([["ts", *names]], by_epoch, "\t"),
        "german.csv": "\ufeff"
        + _text([["Zeit", *names]], wide("%d.%m.%Y %H:%M:%S", with_comma), ";", "\r\n"),
        "month-names.csv": _text([["Timestamp", *names]], wide("%d-%b-%y %I:%M:%S %p")),
        "date-and-time.csv": _text([["Date", "Time", *names]], wide("%Y/%m/%d,%H:%M:%S")),
        "report.csv": _text(
            [*report, ["", *["bar"] * len(names)]], [*iso[:9], [], *iso[9:], ["Total"]]
        ),
        "newest-first.csv": _text([["", *header]], [[n, *row] for n, row in enumerate(iso[::-1])]),
        "long.csv": _text(
            [["DateTime", "TagName", "Value", "Quality", "QualityDetail"]],
            [[*row, 0, 192] for row in long],
        ),
        "long-by-tag.csv": _text(
            [["when", "what", "how much"]], sorted(long, key=lambda row: row[1])
        ),
        "qualities.csv": _text(
            [["time", *(f"{name}.Value,{name}.Quality" for name in names)]],
            wide("%Y-%m-%dT%H:%M:%SZ", "{},Good".format),
        ),
        "pairs.csv": _text(
            [[f"{name} Time;{name} ValueY" for name in names]],
            [[f"{row[0]};{with_comma(value)}" for value in row[1:]] for row in iso],
            ";",
        ),
        "lines.jsonl": "".join(
            json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in by_epoch
        ),
        "array.json": json.dumps([dict(zip(header, row, strict=True)) for row in iso], indent=1),
        "table.parquet": parquet.getvalue(),
        "book.xlsx": workbook(
            {
                "notes": [["Exported by the historian"]],
                "data": [
                    ["Pump report"],
                    [],
                    header,
                    *([t, *v] for t, v in zip(times, values, strict=True)),
                ],
            }
        ),
    }
    forms = {name: form.encode() if isinstance(form, str) else form for name, form in forms.items()}
    zipped = ("plain.csv", "lines.jsonl", "table.parquet", "book.xlsx")
    return forms | {f"{name}.gz": gzip.compress(forms[name]) for name in zipped}
