"""NumPy's files as data sets."""

import io
import zipfile

import numpy as np
import pytest


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def cells(daemon, dataset):
    page = daemon.get(f"/v1/datasets/{dataset['id']}/rows", limit=10000).expect(200)
    return [list(row.values()) for row in page["rows"]]


@pytest.mark.parametrize("dtype", "? u1 i1 <u2 >i2 u4 >i4 u8 i8 f2 f4 >f4 f8 >f8".split())
@pytest.mark.parametrize("order", "CF")
def test_each_dtype_and_order(daemon, dtype, order):
    x = np.random.default_rng(0).uniform(0 if "u" in dtype else -100, 100, (5, 2, 3, 4))
    x = np.asarray(x > 0 if dtype == "?" else x, dtype, order)
    dataset = daemon.upload(npz(x=x, y=np.arange(5)))
    assert [column["name"] for column in dataset["columns"]] == [
        *(f"x{i}" for i in range(1, 25)), "y"]
    assert cells(daemon, dataset) == np.c_[x.reshape(5, -1).astype(float), np.arange(5)].tolist()


@pytest.mark.parametrize("save, order", [(np.savez, "F"), (np.savez_compressed, "C")])
def test_bytes_stay_bytes_over_several_groups(daemon, save, order):
    x = np.asarray(np.random.default_rng(1).integers(0, 256, (1100, 28, 28)), np.uint8, order)
    dataset = daemon.upload(npz(save, x=x, y=np.arange(1100) % 10))
    assert dataset["bytes"] < 1.15 * x.size
    assert np.array_equal(np.array(cells(daemon, dataset))[:, :-1], x.reshape(1100, -1))


@pytest.mark.parametrize("y, names, expected", [
    (np.array(["caf\u00e9", "NA", "1"]), ["y"], [["caf\u00e9"], ["NA"], ["1"]]),
    (np.array(["a", "bb", ""], ">U3"), ["y"], [["a"], ["bb"], [None]]),
    (np.array([b"a", b"bb", b"a"]), ["y"], [["a"], ["bb"], ["a"]]),
    (np.array([[1], [2], [3]]), ["y"], [[1], [2], [3]]),
    (np.array([[1, 2.5], [3, np.nan], [5, 6]]), ["y1", "y2"], [[1, 2.5], [3, None], [5, 6]]),
])
def test_each_kind_of_target(daemon, y, names, expected):
    dataset = daemon.upload(npz(X=np.arange(3), y=y))
    assert [column["name"] for column in dataset["columns"]] == ["x1", *names]
    assert [row[1:] for row in cells(daemon, dataset)] == expected


def test_values_that_are_not_finite_are_missing(daemon):
    dataset = daemon.upload(npz(x=np.array([1, np.nan, -np.inf]), y=np.zeros(3)))
    assert dataset["columns"][0]["missing"] == 2
    assert "infinite" in dataset["warnings"][0]


@pytest.mark.parametrize("rows", [3, 8, 37])
def test_every_packing_is_exact_wherever_a_cell_is_missing(daemon, rows):
    """Each kind of column spans just what a packing holds, or just more."""
    tops = [0, 254, 255, 256, 65534, 65535, 65536, 2**32 - 2, 2**32 - 1, 2**32, 2**50, 2**60]
    kinds = [(np.linspace(0, top, rows).round() - 7) / scale for top in tops for scale in (1, 100)]
    thirds = np.arange(rows) / 3
    kinds += [thirds, thirds.astype("f4"), thirds * 1e300, thirds * 1e-300]
    gaps = [[], [0], [1], [rows - 1], list(range(rows))]
    x = np.transpose([np.where(np.isin(range(rows), gap), np.nan, kind)
                      for kind in kinds for gap in gaps])
    dataset = daemon.upload(npz(x=x, y=np.zeros(rows)))
    np.testing.assert_array_equal(np.array(cells(daemon, dataset), float)[:, :-1], x)
    for column, values in zip(dataset["columns"], x.T):
        present = values[~np.isnan(values)].tolist()
        assert (column["missing"], column["min"], column["max"]) == (
            rows - len(present), min(present, default=None), max(present, default=None))


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


GOOD = npz(x=np.full(4, 0x55, np.uint8), y=np.zeros(4))


@pytest.mark.parametrize("content, code, word", [
    (npz(x=np.array([1, "a"], object), y=np.zeros(2)), "unsupported_dtype", "object"),
    (npz(x=np.zeros(2, complex), y=np.zeros(2)), "unsupported_dtype", "astype"),
    (npz(x=np.zeros(2, "f4,f4"), y=np.zeros(2)), "unsupported_dtype", "astype"),
    (npz(x=np.array(["a"]), y=np.zeros(1)), "unsupported_dtype", "CSV"),
    (npz(x=np.zeros(2), y=np.zeros(3)), "shape_mismatch", "2 rows"),
    (npz(x=np.zeros((0, 2)), y=np.zeros(0)), "no_rows", "x"),
    (npz(x=np.float32(1), y=np.zeros(1)), "no_rows", "x"),
    (npz(images=np.zeros(2), y=np.zeros(2)), "missing_array", "images"),
    (GOOD[:-30], "bad_npz", "cut short"),
    (GOOD.replace(b"UUUU", b"UUUV"), "bad_npz", "CRC"),
    (zipped("[Content_Types].xml", ""), "spreadsheet", "CSV"),
], ids=lambda value: value if isinstance(value, str) else "file")
def test_refusals_name_the_cause(daemon, content, code, word):
    problem = daemon.post("/v1/datasets", content).expect(400, 422)
    assert problem["code"] == code and word in problem["detail"]


def test_options_for_csv_are_refused(daemon):
    assert "`missing`" in daemon.post("/v1/datasets", GOOD, missing="0").expect(422)["detail"]


@pytest.mark.parametrize("x, code", [
    (np.zeros((2, 11)), "too_many_columns"), (np.zeros((10000, 2)), "inflated_too_large")])
def test_limits(start_daemon, x, code):
    daemon = start_daemon("--max-columns", 10, "--max-inflated-bytes", 100000)
    content = npz(np.savez_compressed, x=x, y=np.zeros(len(x)))
    assert daemon.post("/v1/datasets", content).expect(413)["code"] == code
