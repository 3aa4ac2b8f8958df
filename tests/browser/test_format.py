import pytest

CALL = ("const [name, values] = arguments;"
        "return import('./assets/format.js').then(format => values.map(x => format[name](x)))")


@pytest.mark.parametrize("name, shown", [
    ("figure", {0: "0", 0.123456: "0.1235", 1.23456e-7: "1.235e-7", 12345.6: "12,346", 1e10: "1e10",
                1.234e9: "1.234e9"}),
    ("compact", {0: "0", 0.1 + 0.2: "0.3", 0.99995: "0.99995", 12500: "12.5K", 2e30: "2e30"}),
    ("percent", {0: "0.0%", 0.9023: "90.2%", 0.9996: "99.96%", 0.999999: "99.99%", 1: "100.0%"}),
    ("duration", {0.0123: "12 ms", 0.999: "1.0 s", 59.7: "59 s", 61: "1 min 1 s"})])
def test_numbers_read_well_at_their_edges(page, name, shown):
    page.open("/jobs")
    assert page.run(CALL, name, list(shown)) == list(shown.values())
