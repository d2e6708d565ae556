import socket

import pytest

from edge_clad.errors import EdgeCladError
from edge_clad.server.access import MAX_IMAGE_BYTES, Tokens
from tests.serving import shared_server
from tests.stored import unpacked

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with shared_server(unpacked("station-1-features", folder / "toy").home, folder) as server:
        yield server


def test_another_address_needs_a_token_before_anything_listens(run_here):
    done = run_here("serve", "--host", "0.0.0.0")
    assert done.returncode == 2 and "EDGE_CLAD_TOKEN" in done.stderr


@pytest.mark.parametrize(
    ("tokens", "words"),
    [((None, TOKEN), "in EDGE_CLAD_TOKEN"), ((TOKEN, "short"), "in EDGE_CLAD_OPERATOR"), ((TOKEN, TOKEN), "the same")],
)
def test_an_operators_token_that_would_protect_nothing_is_refused(tokens, words):
    with pytest.raises(EdgeCladError, match=words):
        Tokens(*tokens).check("127.0.0.1")


def test_with_a_token_only_the_bare_page_is_open_and_an_operator_changes_nothing(toy, serve):
    server = serve(EDGE_CLAD_TOKEN=TOKEN, EDGE_CLAD_OPERATOR_TOKEN=TOKEN[::-1])
    engineer, operator = ({"Authorization": f"Bearer {token}"} for token in (TOKEN, TOKEN[::-1]))
    assert [server.get("/line", headers=each).json()["role"] for each in (engineer, operator)] == [
        "engineer",
        "operator",
    ]
    changes = [
        (method, path.replace("{id}", "1"))
        for path, methods in server.get("/openapi.json", headers=operator).json()["paths"].items()
        for method in methods.keys() - {"get"}
        if not path.endswith("/flag")
    ]
    assert {server.request(*change, headers=operator).status_code for change in changes} == {403} and len(changes) > 8
    assert server.post("/results/1/flag", json={"as": "defect"}, headers=operator).status_code == 404
    for path in ("/line", "/health", "/products", "/results", "/metrics", "/camera", "/openapi.json"):
        assert server.get(path).status_code == 401
    assert server.get("/health", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    assert server.get("/health", headers={"Authorization": f"Bearer {TOKEN}", "Host": "line-1"}).status_code == 200
    assert server.get("/").status_code == server.get("/page/main.js").status_code == 200
    assert server.get("/page/%2e%2e/access.py").status_code == 404


def test_a_page_from_another_site_changes_nothing(server):
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    ):
        assert server.delete("/products?task=gear", headers=headers).status_code == 403
    assert "frame-ancestors 'none'" in server.get("/").headers["content-security-policy"]
    assert server.delete("/products?task=gear", headers={"Origin": server.url}).status_code == 200


def test_a_body_past_the_limit_is_refused_whether_or_not_it_is_announced(server):
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(
            b"POST /inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (MAX_IMAGE_BYTES + 1)
        )
        assert connection.recv(99).startswith(b"HTTP/1.1 413")
    answer = server.patch("/products", content=iter([b" " * 2**15] * 3), headers={"Content-Type": "application/json"})
    assert (answer.status_code, "limit" in answer.json()["error"]) == (413, True)


def test_a_port_that_is_taken_is_one_clear_line(server, run):
    done = run("serve", "--port", str(server.base_url.port))
    assert done.returncode == 2 and done.stderr.endswith("Address already in use\n")
