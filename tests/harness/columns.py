"""Tables given as a dict of columns."""

import csv
import io


def rows_of(columns):
    cells = (getattr(column, "tolist", lambda: column)() for column in columns.values())
    return [dict(zip(columns, row)) for row in zip(*cells)]


def csv_of(columns):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(rows_of(columns))
    return text.getvalue()
