from tables import QUICK


def test_the_theme_is_switched_and_remembered(page):
    def background():
        return page.find("body").value_of_css_property("background-color")

    page.open("/jobs")
    page.sees("Dark", "#theme")
    light = background()
    page.press("Dark")
    page.open("/jobs")
    page.sees("Light", "#theme")
    assert background() != light


def test_no_page_is_wider_than_a_phone(page):
    job = page.daemon.train(**QUICK, name="long" * 40)["id"]
    page.resize(360)
    places = {"/jobs": "table", f"/jobs/{job}": ".report canvas",
              "/jobs/new?target=arm": "canvas",
              f"/jobs/compare?jobs={job}": "canvas", "/datasets/arcs": "table",
              "/sweeps/new?kind=search": ".axis"}
    for address, ready in places.items():
        page.open(address)
        page.find(ready)
        assert page.run("return document.documentElement.scrollWidth") <= 360, address


def test_a_wrong_address_says_so(page):
    page.expected_errors.append("status of 404")
    for address in "/jobs/job_gone", "/nowhere":
        page.open(address)
        page.sees("Not found", "h2")


def test_the_page_rides_out_a_restart(page):
    page.expected_errors.append("net::ERR_")
    page.open("/jobs")
    page.sees("No jobs yet")
    page.daemon.stop()
    page.sees("does not answer", "#offline")
    page.daemon.env["DESCENTD_LISTEN"] = "%s:%d" % page.daemon.address
    page.daemon.start().submit(**QUICK, name="afterwards")
    page.until(lambda: page.column("Jobs", 2) == ["afterwards"] and not page.texts("#offline"))
