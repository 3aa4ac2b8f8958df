"""Storing, listing and deleting data sets, and the limits on them."""

import concurrent.futures
import contextlib
import gzip
import random
import sqlite3

import pytest

from harness import eventually

SMALL = "a,b\n1,x\n2,y\n"


@pytest.fixture(scope="module")
def large():
    """Some megabytes that do not pack, with more ids than a column has levels."""
    rng = random.Random(0)
    rows = [{"id": f"user-{rng.getrandbits(200):x}", "v": rng.random()} for _ in range(50000)]
    return "id,v\n" + "".join(f"{row['id']},{row['v']!r}\n" for row in rows), rows


def stored(daemon, sql):
    uri = f"file:{daemon.data_dir}/descentd.db?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        return db.execute(sql).fetchone()[0]


def leftovers(daemon):
    return stored(daemon, "SELECT count(*) + (SELECT count(*) FROM dataset_parts) FROM datasets")


def pages(daemon, path, key, limit):
    items, cursor = [], None
    while True:
        page = daemon.get(path, limit=limit, cursor=cursor).expect(200)
        items += page[key]
        if not (cursor := page["next_cursor"]):
            return items


def test_upload_get_list_and_delete(start_daemon):
    daemon = start_daemon()
    reply = daemon.post("/v1/datasets", SMALL, name="caf\u00e9 1")
    first = reply.expect(201)
    others = [daemon.upload(f"a\n{n}\n") for n in range(4)]
    daemon.restart()
    assert daemon.get(reply.headers["Location"]).expect(200) == first
    assert daemon.get("/v1/datasets/caf%C3%A9%201").expect(200) == first
    assert pages(daemon, "/v1/datasets", "datasets", 2) == [*reversed(others), first]
    daemon.delete(reply.headers["Location"]).expect(204)
    for path in (reply.headers["Location"], reply.headers["Location"] + "/rows"):
        assert daemon.get(path).expect(404)["code"] == "dataset_not_found"
    daemon.delete(reply.headers["Location"]).expect(404)


def test_the_same_content_is_the_same_data_set(daemon):
    unnamed = daemon.upload(SMALL)["id"]
    assert daemon.upload(gzip.compress(SMALL.replace(",", ";").encode()))["id"] == unnamed
    assert daemon.upload(SMALL, name="one")["id"] == unnamed
    assert daemon.upload(SMALL, name="one")["id"] == daemon.upload(SMALL)["id"] == unnamed
    assert daemon.upload(SMALL, name="two")["id"] == daemon.get("/v1/datasets/two").json["id"]
    assert daemon.get("/v1/datasets/one").json["id"] == unnamed
    for content, options in ((SMALL + "3,z\n", {}), (SMALL, {"types": "a:category"})):
        reply = daemon.post("/v1/datasets", content, name="one", **options)
        assert reply.expect(409)["code"] == "name_taken"


def test_a_multipart_form(daemon):
    body = ('--cut\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
            f"{SMALL}\r\n--cut--\r\n")
    reply = daemon.post("/v1/datasets", body, {"Content-Type": "multipart/form-data; boundary=cut"})
    assert reply.expect(201)["id"] == daemon.upload(SMALL)["id"]


def test_free_text_reads_back_page_by_page(daemon, large):
    dataset = daemon.upload(large[0])
    assert dataset["columns"][0] == {"name": "id", "type": "text", "missing": 0}
    assert pages(daemon, f"/v1/datasets/{dataset['id']}/rows", "rows", 9999) == large[1]


def test_uploads_at_once_store_one_copy_and_deleting_gives_the_space_back(start_daemon, large):
    daemon = start_daemon()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        ids = set(pool.map(lambda _: daemon.upload(large[0])["id"], range(3)))
    assert len(ids) == stored(daemon, "SELECT count(*) FROM datasets") == 1
    daemon.delete(f"/v1/datasets/{ids.pop()}").expect(204)
    assert leftovers(daemon) == 0
    eventually(lambda: stored(daemon, "PRAGMA page_count") * stored(daemon, "PRAGMA page_size")
               < len(large[0]) / 2)


def test_a_fault_in_the_last_line_leaves_nothing(start_daemon, large):
    daemon = start_daemon()
    assert "line 50002" in daemon.post("/v1/datasets", large[0] + "x\n").expect(422)["detail"]
    assert leftovers(daemon) == 0


def test_a_large_file_names_its_first_fault(daemon, large):
    """One thread finds bad quotes, ahead of the one that finds ragged rows."""
    lines = large[0].splitlines(keepends=True)
    ragged, misquoted = "x\n", '"x"y,1\n'
    for code, faults in [("ragged_row", ragged + misquoted), ("bad_quote", misquoted + ragged)]:
        reply = daemon.post("/v1/datasets", "".join([*lines[:30000], faults, *lines[30000:]]))
        assert (reply.json["code"], reply.json["detail"][:10]) == (code, "line 30001")


def test_a_large_file_keeps_rows_of_any_size_in_order(start_daemon):
    daemon = start_daemon("--max-cell-bytes", 1 << 20)
    rows = [{"n": n, "text": f"t{n}" + "x" * (400_000 if n % 997 == 0 else n % 50)}
            for n in range(1, 5000)]
    dataset = daemon.upload("n,text\n" + "".join(f"{row['n']},{row['text']}\n" for row in rows))
    assert pages(daemon, f"/v1/datasets/{dataset['id']}/rows", "rows", 1000) == rows


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_interrupted_upload_leaves_nothing(start_daemon, large, end):
    daemon = start_daemon()
    endless = gzip.compress(large[0].encode(), 1) + gzip.compress(b"a,1\n" * 10**6) * 2000
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(daemon.post, "/v1/datasets", endless)
        eventually(lambda: leftovers(daemon))
        getattr(daemon, end)()
    assert leftovers(daemon) > 0
    daemon.start()
    assert daemon.get("/v1/datasets").expect(200)["datasets"] == []
    assert leftovers(daemon) == 0


def test_a_data_set_in_use_stays_and_a_model_outlives_its_data(start_daemon):
    daemon = start_daemon()
    content = "x;y\n" + "".join(f"{n},5;{'ab'[n > 9]}\n" for n in range(20))
    dataset = daemon.upload(content, name="used")
    ended = daemon.train(dataset=dataset, target="y", epochs=2)
    running = daemon.submit(dataset=dataset, target="y", epochs=10**6, early_stopping=False)
    daemon.delete("/v1/datasets/used").expect(409)
    daemon.post(f"/v1/jobs/{running['id']}/cancel").expect(200, 202)
    daemon.wait(running)
    daemon.delete("/v1/datasets/used").expect(204)
    daemon.restart()
    path = f"/v1/jobs/{ended['id']}/predict"
    assert (daemon.post(path, "x;y\n1,125;a\n").expect(200)["probabilities"]
            == daemon.post(path, {"rows": [{"x": 1.125}]}).expect(200)["probabilities"])
    for job in (ended, running):
        daemon.delete(f"/v1/jobs/{job['id']}").expect(204)
    daemon.restart()
    assert leftovers(daemon) == 0


def test_a_wide_table_lists_few_levels_but_all_its_labels(daemon):
    content = "".join(",".join([f"{row}.5"] * 3000) + f",{row}\n" for row in range(200))
    columns = daemon.upload(content)["columns"]
    assert "distinct" not in columns[1500] and columns[-1]["distinct"] == 200


def test_each_limit_admits_its_bound_and_refuses_more(start_daemon):
    daemon = start_daemon("--max-columns", 4, "--max-cell-bytes", 100,
                          "--max-inflated-bytes", 200000)
    cases = {
        "too_many_columns": lambda extra: ("1," * (3 + extra) + "1\n") * 2,
        "cell_too_large": lambda extra: f"a,b\n1,{'x' * (100 + extra)}\n",
        "inflated_too_large": lambda extra: gzip.compress(b"a\n1" + b"\n" * (199997 + extra)),
    }
    for code, content in cases.items():
        daemon.upload(content(0))
        for extra in (1, 100000):
            problem = daemon.post("/v1/datasets", content(extra)).expect(413)
            assert problem["code"] == code and "--max-" in problem["detail"]
