"""Who gets nothing from `swarm web`."""

import socket

import httpx

from swarm_bus.operations import OPERATIONS
from tests.support.web import Web

ROUTES = {route for each in OPERATIONS.values() for route in each.http}
PAGE = {"Accept": "text/html"}


def test_the_unpaired_get_nothing(world, web):
    world.member("Alice", "hidden-swarm")
    asked = [route.replace(" ", " /api/").replace("ID", "1") for route in ROUTES]
    asked += ["GET /", "GET /static/x.css", "GET /b/0123/api/swarms", "GET /none", "OPTIONS /"]
    for headers in ({}, PAGE, {"Authorization": "Bearer"}, {"Authorization": b"Bearer \xff../"}):
        for each in asked:
            answer = web.stranger.request(*each.split(), headers=headers)
            assert answer.status_code == 401, each
            assert "hidden-swarm" not in answer.text
            assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_every_answer_has_the_strict_headers(web):
    for path in ("/api/swarms", "/api/runs/9", "/door.js", "/none"):
        headers = web.client.get(path).headers
        assert "unsafe" not in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"
        assert headers["x-content-type-options"] == "nosniff"
        assert not any(name.startswith("access-control") for name in headers)


def test_the_cookie_serves_only_its_own_path_and_origin(web, alice):
    client = web.new_client()
    paired = client.post(web.link(), headers=PAGE | {"Origin": web.url})
    assert {"HttpOnly", "SameSite=strict"} <= set(paired.headers["set-cookie"].split("; "))
    [cookie] = client.cookies.jar
    base = cookie.path
    assert client.get(f"{base}/api/members").json()[0]["name"] == "Alice"
    assert "cookie" not in client.build_request("GET", "/api/members").headers
    note = {"to": "Alice", "body": "hi"}
    for headers in (
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get(f"{base}/api/members", headers=headers).status_code == 401
        assert client.post(f"{base}/api/messages", json=note, headers=headers).status_code == 403
        assert client.post("/pair/any", headers=headers).status_code == 403
    assert client.post(f"{base}/api/messages", json=note).status_code == 401
    assert alice.inbox() == []
    own = {"Origin": web.url, "Sec-Fetch-Site": "same-origin"}
    assert client.post(f"{base}/api/messages", json=note, headers=own).status_code == 200
    as_script = {"Authorization": f"Bearer {cookie.value}"}
    assert web.stranger.get("/api/members", headers=as_script).status_code == 200


def test_only_known_host_names_are_served(world):
    web = Web(world, "--public-url", "https://Box.example:443/")

    def status(host, **more):
        return web.client.get("/api/swarms", headers={"Host": host, **more}).status_code

    for host in ("other.example", "localhost.other.example", "box.example.other", "a@localhost"):
        assert status(host) == 421
    assert status("localhost:9000", Origin="http://localhost:9000") == 200  # forwarded by ssh
    assert status("localhost:9000", Origin="http://localhost:9001") == 401
    assert status("box.example", Origin="https://box.example") == 200
    assert status("box.example", Origin="https://box.example:8443") == 401
    link = web.link()
    assert link.startswith("https://box.example/pair/")
    headers = PAGE | {"Host": "box.example", "Origin": "https://box.example"}
    paired = web.stranger.post(httpx.URL(link).path, headers=headers)
    assert "; Secure" in paired.headers["set-cookie"]


def test_a_large_body_is_refused_before_it_is_sent(web, alice):
    head = f"POST /api/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {web.token}"
    with socket.create_connection(("127.0.0.1", web.port), timeout=20) as connection:
        connection.sendall(f"{head}\r\nContent-Length: {10**9}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 2**20 for _ in range(8))
    assert web.client.post("/api/messages", content=chunks).status_code == 413
    longest = {"to": "Alice", "body": "x" + "\x01" * (2**20 - 1)}
    assert web.client.post("/api/messages", json=longest).status_code == 200
