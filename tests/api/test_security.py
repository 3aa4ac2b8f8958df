"""Tokens, foreign pages, CORS and TLS."""

import ssl
import stat
import subprocess

import pytest

from harness import Client, Daemon, binary

FULL, READ = "full-secret", "read-secret"
OPEN = {"/healthz", "/readyz", "/", "/assets/{name}"}
PRIVATE_READS = {"/v1/work/datasets/{id}",
                 "/v1/datasets", "/v1/datasets/{id}", "/v1/datasets/{id}/rows",
                 "/v1/jobs/{id}/model", "/v1/jobs/{id}/validation", "/v1/backup"}
PARTNER = "https://grafana.example"


def bearer(token):
    return {"Authorization": token and f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded():
    tokens = {"DESCENTD_TOKEN": FULL, "DESCENTD_READ_TOKEN": READ}
    with Daemon("--log-level", "debug", "--allow-origin", PARTNER, env=tokens) as daemon:
        yield daemon


def test_every_route_asks_for_the_right_token(guarded):
    paths = guarded.get("/openapi.json").json["paths"]
    assert PRIVATE_READS <= set(paths)
    for path, operations in paths.items():
        for method in {"get", "post", "put", "patch", "delete"} & set(operations):
            url = path.replace("{", "").replace("}", "")
            none, read, full = (guarded.request(method.upper(), url, None, bearer(token)).status
                                for token in (None, READ, FULL))
            assert (none == 401) == (path not in OPEN), (method, path)
            assert (read == 403) == (method != "get" or path in PRIVATE_READS), (method, path)
            assert full not in (401, 403), (method, path)


@pytest.mark.parametrize("header", [
    None, "", "Bearer", "Bearer ", FULL, f"Basic {FULL}", f"Bearer {FULL}x", f"Bearer {FULL[:-1]}",
    f"Bearer {FULL.upper()}"])
def test_anything_but_the_token_is_refused(guarded, header):
    for path in ("/v1/access", "/nothing"):
        reply = guarded.get(path, {"Authorization": header})
        assert reply.status == 401
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")


def test_a_caller_can_ask_what_it_may_do(guarded, daemon):
    assert guarded.get("/v1/access", {"Authorization": f"bearer  {READ}"}).json == {
        "access": "read", "token_required": True}
    assert guarded.get("/v1/access").json["access"] == "write"
    assert daemon.get("/v1/access").json == {"access": "write", "token_required": False}


def test_tokens_stay_out_of_urls_and_the_log(guarded):
    guarded.get("/v1/access", bearer(None), access_token=FULL).expect(401)
    guarded.get(f"/{READ}", bearer(READ)).expect(404)
    assert "GET /v1/access 401" in guarded.log
    assert "secret" not in guarded.log


def test_listening_beyond_loopback_makes_and_keeps_a_token(start_daemon):
    daemon = start_daemon("--listen", "0.0.0.0:0", env={"DESCENTD_TOKEN": ""})
    file = daemon.data_dir / "token"
    assert str(file) in daemon.log
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    daemon.get("/v1/access").expect(401)
    daemon.token = file.read_text().strip()
    assert len(daemon.token) == 64 and daemon.token not in daemon.log
    daemon.restart().get("/v1/access").expect(200)


def test_a_read_only_token_alone_still_locks_the_daemon(start_daemon):
    daemon = start_daemon(env={"DESCENTD_READ_TOKEN": READ})
    daemon.post("/v1/jobs", {}).expect(401)
    daemon.post("/v1/jobs", {}, bearer(READ)).expect(403)


def test_a_token_can_come_from_a_file(start_daemon, new_daemon, tmp_path):
    file = tmp_path / "token"
    file.write_text(f"{FULL}\r\n")
    daemon = start_daemon("--token-file", file)
    daemon.get("/v1/access").expect(401)
    daemon.get("/v1/access", bearer(FULL)).expect(200)
    file.write_text("\n")
    assert "is empty" in new_daemon("--token-file", file).refusal()


@pytest.mark.parametrize("flags, env, cause", [
    ([f"--token={FULL}"], {}, "DESCENTD_TOKEN"),
    ([], {"DESCENTD_TOKEN": "two secret words"}, "no spaces"),
    ([], {"DESCENTD_TOKEN": "secret" * 999}, "too long"),
    ([], {"DESCENTD_TOKEN": FULL, "DESCENTD_READ_TOKEN": FULL}, "must differ"),
    (["--allow-origin", "*"], {}, "wildcard"),
    (["--tls-cert", "cert.pem"], {}, "--tls-key"),
])
def test_unsafe_settings_are_refused(new_daemon, flags, env, cause):
    printed = new_daemon(*flags, env=env).refusal()
    assert cause in printed and "secret" not in printed


@pytest.mark.parametrize("host, status", [
    ("localhost", 200), ("LOCALHOST:9", 200), ("127.0.0.1:8470", 200), ("[::1]:8470", 200),
    ("other.example", 403), ("localhost.other.example", 403), ("127.0.0.1.other.example", 403)])
def test_without_a_token_only_local_names_are_served(daemon, guarded, host, status):
    assert daemon.get("/v1/access", {"Host": host}).status == status
    assert guarded.get("/v1/access", {"Host": host}).status == 200


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_without_a_token_another_page_can_do_nothing(daemon, origin):
    reply = daemon.post("/v1/datasets", "x,y\n1,2\n", {"Origin": origin})
    assert reply.expect(403)["code"] == "foreign_origin"
    assert "Access-Control-Allow-Origin" not in reply.headers
    assert daemon.get("/v1/datasets", {"Origin": daemon.url}).json["datasets"] == []


def test_hosts_and_origins_can_be_allowed(start_daemon):
    daemon = start_daemon("--allow-host", "a.example,b.example", "--allow-origin", PARTNER)
    reply = daemon.get("/v1/access", {"Host": "b.example:443", "Origin": PARTNER})
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, PARTNER)
    assert "Descentd-Warnings" in reply.headers["Access-Control-Expose-Headers"].split(", ")


def test_only_an_allowed_origin_passes_a_preflight(guarded):
    def preflight(origin):
        return guarded.request("OPTIONS", "/v1/jobs", None, {"Origin": origin, **bearer(None)})

    allowed = preflight(PARTNER)
    assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (204, PARTNER)
    assert "POST" in allowed.headers["Access-Control-Allow-Methods"]
    assert "Authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert not [name for name in preflight("https://other.example").headers if "Access-" in name]
    failure = guarded.get("/v1/jobs/none", {"Origin": PARTNER})
    assert (failure.status, failure.headers["Access-Control-Allow-Origin"]) == (404, PARTNER)


def test_tls(start_daemon, new_daemon, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
                   check=True, capture_output=True)
    flags = ["--tls-cert", cert, "--tls-key", key]
    daemon = start_daemon(*flags, tls=ssl.create_default_context(cafile=cert))
    assert daemon.url.startswith("https://")
    assert daemon.upload("x,y\n" + "1,2\n" * 100_000)["rows"] == 100_000
    with pytest.raises(ConnectionError):
        Client(daemon.url.replace("https", "http")).get("/healthz")
    subprocess.run([binary(), "--health-check", "--listen", "%s:%d" % daemon.address, *flags],
                   check=True)
    assert "PEM" in new_daemon("--tls-cert", key, "--tls-key", cert).refusal()
