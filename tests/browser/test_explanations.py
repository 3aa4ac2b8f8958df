import pytest

from tables import QUICK, arcs

# Each bar's ends, and its interval's, in pixels from the line at zero.
ENDS = """
    return [...document.querySelectorAll(`[aria-label="${arguments[0]}"] .bar`)].map(bar => {
        const [zero, ...rest] = [...bar.children].map(part => part.getBoundingClientRect());
        return rest.flatMap(({left, right}) => [left - zero.left, right - zero.left]);
    })"""


def test_importance_is_drawn_to_scale_with_its_intervals(page):
    job = page.daemon.train(**QUICK)
    other = page.daemon.upload(arcs(rows=90), name="more arcs")
    columns = page.daemon.get(f"/v1/jobs/{job['id']}/importance").json["columns"]
    page.open(f"/jobs/{job['id']}")
    page.sees("rise in log loss on 60 validation rows")
    assert page.column("Importance", 1) == [column["name"] for column in columns]
    assert list(map(float, page.column("Importance", 3))) == pytest.approx(
        [column["importance"] for column in columns], 1e-3)
    drawn = page.run(ENDS, "Importance")
    scale = drawn[0][1] / columns[0]["importance"]
    for ends, column in zip(drawn, columns, strict=True):
        expected = [0, column["importance"], *column["interval"]]
        assert ends == pytest.approx([scale * value for value in expected], abs=3)

    page.choose('[aria-label="Rows to shuffle"]', other["name"])
    page.sees("rise in log loss on 90 rows")


def test_importance_on_training_rows_is_marked(page):
    page.open("/jobs/" + page.daemon.train(**{**QUICK, "validation": False})["id"])
    page.sees("memorised", '[aria-label="Importance of the columns"] .warning')


@pytest.mark.parametrize("target, row, unit", [
    ("arm", {"x": "0.1", "y": "2"}, 100), ("y", {"x": "1.9", "arm": "outer"}, 1)])
def test_a_prediction_shows_its_contributions(page, target, row, unit):
    job = page.daemon.train(**{**QUICK, "target": target, "epochs": 100})
    found = page.daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": [row]}, explain=True).json
    parts = sorted(found["contributions"][0].items(), key=lambda part: -abs(part[1]))
    page.open(f"/jobs/{job['id']}")
    page.until(lambda: page.find("input[name=x]").get_attribute("value"))
    for name, cell in row.items():
        page.type(f"input[name={name}]", cell)
    page.press("Predict")
    assert page.until(lambda: page.column("Contributions", 1)) == [name for name, _ in parts]
    assert [float(text.rstrip("%")) / unit for text in page.column("Contributions", 3)] == (
        pytest.approx([value for _, value in parts], abs=1e-3))
    drawn = [sum(ends) for ends in page.run(ENDS, "Contributions")]
    assert drawn == pytest.approx([value * drawn[0] / parts[0][1] for _, value in parts], abs=3)
    assert (drawn[0] > 0) == (parts[0][1] > 0)
    page.sees("from an average of")
