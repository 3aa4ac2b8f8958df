import pytest
from selenium.common.exceptions import JavascriptException

from page import field
from tables import QUICK, arcs

MARKUP = '<img id="planted" src=x onerror=alert(1)>'
TOKEN, READ_TOKEN = "full-token-0123456789", "read-token-0123456789"
TOKENS = {"DESCENTD_TOKEN": TOKEN, "DESCENTD_READ_TOKEN": READ_TOKEN}


def test_hostile_names_stay_text(page):
    table = arcs(header=("__proto__", "y" + MARKUP, MARKUP), classes=(MARKUP, "</td>&amp;"))
    dataset = page.daemon.upload(table, name=MARKUP)["id"]
    spec = {**QUICK, "dataset": dataset, "target": MARKUP, "name": MARKUP, "tags": {MARKUP: MARKUP}}
    job = page.daemon.train(**spec)["id"]
    sweep = page.daemon.post("/v1/sweeps", {"name": MARKUP, "job": spec,
                                            "grid": {"name": [MARKUP]}}).expect(202)["id"]
    places = {"/jobs": "td a", "/datasets": "td a", "/sweeps": "td a", f"/datasets/{dataset}": "th",
              f"/jobs/compare?jobs={job}": ".legend", f"/sweeps/{sweep}": ".legend",
              f"/jobs/new?from={job}": field("/target"), f"/jobs/{job}": "h1"}
    for address, selector in places.items():
        page.open(address)
        page.sees(MARKUP, selector)
        assert page.run("return document.getElementById('planted')") is None
    page.sees(page.daemon.job(job)["spec"]["positive_class"], ".decision")
    page.sees("</td>&amp;", ".matrix th")
    page.press("Predict")
    page.until(lambda: sorted(page.column("Predictions", 1)) == ["</td>&amp;", MARKUP])
    for table in "Importance", "Contributions":
        page.until(lambda: sorted(page.column(table, 1)) == ["__proto__", "y" + MARKUP])
    assert page.run("return document.getElementById('planted')") is None


def test_the_page_cannot_parse_markup_or_make_scripts(page):
    page.expected_errors.append("TrustedScript")
    page.open("/jobs")
    page.sees("No jobs yet")
    assert page.run("const probe = document.createElement('p'); probe.innerHTML = arguments[0];"
                    "return probe.textContent", MARKUP) == MARKUP
    with pytest.raises(JavascriptException, match="TrustedScript"):
        page.run("document.createElement('script').text = '0'")


@pytest.fixture
def locked(open_dashboard):
    page = open_dashboard(env=TOKENS)
    page.expected_errors.append("v1/access .* status of 401")
    page.daemon.upload(arcs(), name="arcs")
    page.open("/jobs/" + page.daemon.train(**QUICK, name="run")["id"])
    return page


def test_the_token_is_asked_for_and_stays_out_of_urls(locked):
    locked.type("dialog [name=token]", "wrong\n")
    locked.sees("not accepted", "dialog")
    locked.type("dialog [name=token]", TOKEN + "\n")
    locked.press("Safetensors")
    assert locked.downloaded("run.safetensors")
    urls = locked.run("return performance.getEntries().filter(e => 'initiatorType' in e)"
                      ".map(e => e.name)")
    assert all(url.startswith(locked.daemon.url) and TOKEN not in url for url in urls)

    locked.driver.refresh()
    locked.press("Sign out")
    locked.sees("needs a token", "dialog")


def test_a_read_only_token_sees_curves_and_no_controls(locked):
    locked.type("dialog [name=token]", READ_TOKEN + "\n")
    assert locked.points("Loss") > 0
    assert locked.texts("main button, main .button") == ["Download CSV"]
    assert locked.points("Precision against recall") > 0
    locked.until(lambda: sorted(locked.column("Importance", 1)) == ["x", "y"])
    locked.press("Jobs")
    locked.until(lambda: locked.column("Jobs", 2) == ["run"])
    assert "New job" not in locked.texts("a")
    locked.press("Sweeps")
    locked.sees("No sweeps yet")
    locked.open("/jobs/" + locked.daemon.train(**{**QUICK, "target": "y"})["id"])
    locked.sees("RMSE", '[aria-label="Scores"]')
    locked.sees("Predictions against truth need the full token")
    locked.open("/jobs/new")
    locked.sees("This token is read-only")
