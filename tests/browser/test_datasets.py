from page import field
from tables import arcs


def upload(page, name, content):
    (page.folder / name).write_bytes(content)
    page.find("input[type=file]").send_keys(str(page.folder / name))


def test_a_new_user_gets_from_a_file_to_a_prediction(open_dashboard):
    page = open_dashboard()
    page.open("")
    page.press("Upload a data set")
    upload(page, "arcs.csv", arcs().encode())
    page.sees("300 rows · 3 columns")
    assert page.column("Columns", 2) == ["number", "number", "category"]
    assert page.column("First rows", 3)[:2] == ["inner", "outer"]

    page.click('[aria-label="Predict arm"]')
    page.press("Start training")
    page.sees("succeeded", "h1")
    page.until(lambda: page.find("input[name=y]").get_attribute("value"))
    page.type("input[name=x]", "0")
    page.type("input[name=y]", "2.1\n")
    page.until(lambda: page.column("Predictions", 1) == ["outer", "inner"])


def test_a_refused_file_is_sent_again_with_an_option(open_dashboard):
    page = open_dashboard()
    page.expected_errors.append("status of 400")
    page.open("/datasets")
    upload(page, "towns.csv", "town,size\nMálaga,1\nKöln,2\n".encode("latin-1"))
    page.sees("charset", "[role=alert]")
    page.type(field("/charset"), "latin1")
    page.press("Send towns.csv again")
    page.until(lambda: page.column("First rows", 1) == ["Málaga", "Köln"])


def test_deleting_asks_first(page):
    page.open("/datasets/arcs")
    page.press("Delete")
    page.press("Keep it")
    page.daemon.get("/v1/datasets/arcs").expect(200)
    page.until(lambda: not page.texts("[aria-busy]"))
    page.press("Delete")
    page.click("dialog .danger")
    page.sees("No data sets yet")
    page.daemon.get("/v1/datasets/arcs").expect(404)


def test_a_range_keeps_every_whole_digit(page):
    page.daemon.upload("code,share\n100000001,0.12345678\n100000003,2.5\n", name="codes")
    page.open("/datasets/codes")
    page.sees("Columns", "h2")
    assert page.column("Columns", 4) == ["100000001 to 100000003", "0.123457 to 2.5"]
