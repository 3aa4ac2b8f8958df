"""Generated tables, each with the fresh rows that its model will meet. Needs NumPy.

A table is a dict of columns with the target `y`. Each kind takes a random generator and returns
the table and its future.
"""

import numpy as np


def to_csv(table):
    cells = [np.round(column, 4) if column.dtype.kind == "f" else column
             for column in map(np.asarray, table.values())]
    return "\n".join([",".join(table), *(",".join(map(str, row)) for row in zip(*cells)), ""])


def take(table, rows):
    return {name: column[rows] for name, column in table.items()}


def inputs(draw, rows, count=3, prefix="x"):
    return {f"{prefix}{i}": draw.normal(size=rows) for i in range(count)}


def days(numbers, first="2021-01-01"):
    return np.datetime64(first) + np.asarray(numbers).astype("timedelta64[D]")


def independent(draw, rows):
    table = inputs(draw, rows)
    return {**table, "y": table["x0"] + np.sin(2 * table["x1"]) + draw.normal(size=rows) / 2}


def labelled(draw, rows, names=("yes", "no"), threshold=0):
    table = inputs(draw, rows)
    score = table["x0"] + table["x1"] + draw.normal(size=rows)
    return {**table, "y": np.where(score > threshold, *names)}


def visits(draw, ids, each=30, name="patient_id"):
    """Each patient has fixed features, and a level of `y` that they say nothing about."""
    patient = np.repeat(np.arange(len(ids)), each)
    dose, noise = draw.normal(size=(2, len(patient)))
    return {name: np.asarray(ids)[patient], **take(inputs(draw, len(ids), 4), patient),
            "dose": dose, "y": 1.5 * draw.normal(size=len(ids))[patient] + dose + noise / 3}


def daily(draw, count, step=0.15):
    """The level of `y` is a random walk."""
    table = inputs(draw, count)
    level = np.cumsum(draw.normal(size=count)) * step
    return {"date": days(range(count)), **table,
            "y": level + 2 * table["x0"] + table["x1"] + draw.normal(size=count) / 2}


def plain(draw):
    return independent(draw, 600), independent(draw, 5000)


def groups(draw):
    return visits(draw, range(1, 61)), visits(draw, range(61, 1061), each=5)


def drift(draw):
    table = daily(draw, 730 + 91)
    return take(table, slice(730)), take(table, slice(730, None))


def copies(draw):
    return take(labelled(draw, 300), draw.permutation(1500) % 300), labelled(draw, 5000)


def rare(draw):
    return tuple(labelled(draw, rows, ("fraud", "ok"), 3.4) for rows in (2000, 20000))
