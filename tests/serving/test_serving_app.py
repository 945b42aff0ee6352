"""The application, called in this process. No socket is opened."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import fastmu2v
from fastmu2v.serving import schemas
from fastmu2v.serving.app import create_app
from fastmu2v.serving.run import run_server
from fastmu2v_cli.app import app as cli_app

USER_ID, ITEM_ID, TOKEN = "reader-0001", "article-400", "a-long-enough-secret"
NEW_ITEMS = {"items": [{"item_id": "news", "title": "Sourdough on Mars", "topic": "space"}]}


def make_client(workspace, **options):
    return TestClient(create_app(workspace, **options), base_url="http://localhost:8000")


@pytest.fixture
def client(workspace):
    with make_client(workspace) as client:
        yield client


@pytest.fixture(scope="module")
def read_only_client(trained_workspace):
    with make_client(trained_workspace) as client:
        yield client


@pytest.fixture
def model(trained_workspace):
    return fastmu2v.load(trained_workspace / "model")


def assert_list_matches(response_body, expected):
    assert len(expected)
    items = pd.DataFrame(response_body["items"])
    for column in ("item_id", "title"):
        assert items[column].tolist() == expected[column].tolist()
    assert items["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-5)
    assert {(response_body["user_id"], response_body["source"])} == set(
        zip(expected.user_id, expected.source, strict=True)
    )


def test_get_recommend_matches_python_api_and_cli(read_only_client, model, trained_workspace):
    response_body = read_only_client.get("/recommend", params={"user": USER_ID}).json()
    arguments = ["recommend", "--user", USER_ID, "-w", str(trained_workspace)]
    stdout = CliRunner().invoke(cli_app, arguments).stdout
    assert_list_matches(response_body, model.recommend(USER_ID))
    assert_list_matches(response_body, pd.read_csv(io.StringIO(stdout)))
    schemas.RecommendResponse.model_validate(response_body)


@pytest.mark.parametrize(
    "request_body",
    [
        {"user": USER_ID, "k": 3, "where": {"topic": ["music", "sport"]}, "keep_seen": True},
        {"user": USER_ID, "only": [ITEM_ID, "article-401", "article-402"], "exclude": [ITEM_ID]},
        {"user": USER_ID, "diversity": 0.5, "explore": 0.2, "seed": 3, "ignore": ["gender"]},
        {"labels": {"age": 27, "occupation": "chef"}, "history": [ITEM_ID]},
        {"labels": {}},
    ],
)
def test_post_recommend_matches_python_api(read_only_client, model, request_body):
    options = {"users" if name == "user" else name: value for name, value in request_body.items()}
    assert_list_matches(
        read_only_client.post("/recommend", json=request_body).json(), model.recommend(**options)
    )


def test_concurrent_requests_get_their_respective_lists(read_only_client, model):
    queries = [{"user": f"reader-{index:04}", "k": index % 2 + 3} for index in range(990, 1011)]
    with ThreadPoolExecutor(8) as executor:
        response_bodies = executor.map(
            lambda params: read_only_client.get("/recommend", params=params).json(), queries
        )
    for params, response_body in zip(queries, response_bodies, strict=True):
        assert_list_matches(response_body, model.recommend(params["user"], k=params["k"]))


def test_batch_keeps_order_and_notes_unknown_ids(client, model):
    users = [USER_ID, "nobody", USER_ID]
    response_body = client.post("/recommend/batch", json={"users": users}).json()
    sources = [user_list["source"] for user_list in response_body["lists"]]
    assert sources == ["history", "popular", "history"]
    assert_list_matches(response_body["lists"][2], model.recommend(USER_ID))
    assert "'nobody'" in response_body["notes"][0]
    assert client.post("/recommend", json={"history": [ITEM_ID]}).json()["notes"] == []
    assert "'x'" in client.post("/recommend", json={"history": [ITEM_ID, "x"]}).json()["notes"][0]


def test_similar_and_explain_match_python_api(read_only_client, model):
    rows = read_only_client.get("/similar", params={"item": ITEM_ID, "k": 4}).json()["rows"]
    assert rows == model.similar(item=ITEM_ID, k=4).to_dict("records")
    rows = read_only_client.post("/explain", json={"user": USER_ID, "item": ITEM_ID}).json()["rows"]
    total = sum(row["contribution"] for row in rows)
    assert total == pytest.approx(model.score(USER_ID, ITEM_ID)[0], abs=1e-4)


@pytest.mark.parametrize(
    ("path", "body", "status_code", "field"),
    [
        ("/recommend", None, 422, "user"),
        ("/recommend?user=nobody", None, 404, "user"),
        (f"/recommend?user={USER_ID}&k=1001", None, 422, "k"),
        (f"/recommend?user={USER_ID}&where=topic", None, 422, "where"),
        ("/similar?item=nothing", None, 404, "item"),
        ("/similar", None, 422, "item"),
        ("/recommend", {"k": 0}, 422, "k"),
        ("/recommend", {"usr": USER_ID}, 422, "usr"),
        ("/recommend", {"user": USER_ID, "history": []}, 422, "user"),
        ("/recommend", {"only": "items.csv"}, 422, "only"),
        ("/recommend", {"labels": {"age": {"a": 1}}}, 422, "labels"),
        ("/recommend", {"where": {"topic": "none such"}}, 422, "where"),
        ("/recommend", {"ignore": ["height"]}, 422, "ignore"),
        ("/recommend/batch", {"users": [USER_ID] * 1001}, 422, "users"),
        ("/recommend/batch", {"users": [USER_ID] * 1000, "k": 101}, 422, "k"),
        ("/explain", {"user": USER_ID, "item": "nothing"}, 404, "item"),
        ("/items", {"items": [{"title": "No id"}]}, 422, "item_id"),
        ("/items", {"items": [{"item_id": "a"}, {"item_id": " "}]}, 422, "item_id"),
        ("/items", {"items": [{"item_id": "a", "published": "soon"}]}, 422, "items"),
    ],
)
def test_invalid_request_error_names_the_field(read_only_client, path, body, status_code, field):
    response = (
        read_only_client.get(path) if body is None else read_only_client.post(path, json=body)
    )
    assert response.status_code == status_code
    assert field in response.json()["detail"][0]["loc"]


@pytest.mark.parametrize(
    ("content", "status_code"),
    [
        (b"{", 422),
        (b'{"diversity": NaN}', 422),
        (b'{"user": "\\ud800"}', 422),
        (b" " * schemas.MAX_BODY_BYTES + b"{}", 413),
    ],
    ids=["truncated", "NaN", "lone surrogate", "too large"],
)
def test_malformed_or_oversized_body_is_rejected(read_only_client, content, status_code):
    headers = {"content-type": "application/json"}
    response = read_only_client.post("/recommend", content=iter([content]), headers=headers)
    assert response.status_code == status_code


def test_added_item_is_visible_to_another_worker_and_in_the_dataset(client, workspace):
    with make_client(workspace) as other_worker:
        assert client.post("/items", json=NEW_ITEMS).json() == {"added": 1, "notes": []}
        response = other_worker.post("/recommend", json={"where": {"topic": "space"}})
    (item,) = response.json()["items"]
    assert (item["item_id"], item["title"]) == ("news", "Sourdough on Mars")
    assert fastmu2v.load_dataset(workspace / "data").items.ids.find_indices(["news"]) >= 0
    assert client.post("/items", json=NEW_ITEMS).json()["added"] == 0


def test_previous_model_is_served_while_the_new_one_is_corrupt(client, workspace, model):
    initial_body = client.get("/recommend", params={"user": USER_ID}).json()
    updated_model = fastmu2v.update(model, remove_users=[USER_ID])
    staging_directory = workspace / "staging"
    updated_model.save(staging_directory)
    largest_file = max(staging_directory.rglob("*.arrow"), key=lambda path: path.stat().st_size)
    largest_file.write_bytes(largest_file.read_bytes()[:-100])
    for path in sorted(staging_directory.iterdir(), key=Path.is_file):
        path.replace(workspace / "model" / path.name)
    assert client.get("/recommend", params={"user": USER_ID}).json() == initial_body
    assert client.get("/health").json() == {"status": "stale"}
    assert "fastmu2v_model_stale 1.0" in client.get("/metrics").text
    assert client.post("/items", json=NEW_ITEMS).status_code == 503
    updated_model.save(workspace / "model")
    assert client.get("/recommend", params={"user": USER_ID}).status_code == 404
    assert client.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:9000"}, 403),
        ({"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"origin": "http://localhost:8000"}, 200),
    ],
)
def test_post_requires_same_origin_and_json(client, workspace, headers, status_code):
    assert client.post("/items", json=NEW_ITEMS, headers=headers).status_code == status_code
    assert len(fastmu2v.load(workspace / "model").data.items) == 512 + (status_code == 200)


def test_token_is_required_for_every_route_that_exposes_data(trained_workspace):
    paths = f"/recommend?user={USER_ID}", "/labels", "/metrics", f"/similar?item={ITEM_ID}"
    with make_client(trained_workspace, token=TOKEN) as client:
        for path in paths:
            for secret, status_code in (("", 401), (TOKEN[:-1], 401), (TOKEN, 200)):
                headers = {"authorization": f"Bearer {secret}", "host": "recommender.example"}
                assert client.get(path, headers=headers).status_code == status_code
        assert client.post("/items", json=NEW_ITEMS).status_code == 401
        assert all(client.get(path).is_success for path in ("/", "/health", "/openapi.json"))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_run_server_requires_a_token_for_a_non_loopback_host(trained_workspace, monkeypatch, host):
    """`uvicorn.run` is a stub, so no address is bound."""
    requested_hosts = []
    monkeypatch.setattr(
        "uvicorn.run", lambda *_, **options: requested_hosts.append(options["host"])
    )
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(fastmu2v.Mu2vError, match="FASTMU2V_TOKEN"):
        run_server(trained_workspace, host=host)
    run_server(trained_workspace)
    monkeypatch.setenv("FASTMU2V_TOKEN", TOKEN)
    run_server(trained_workspace, host=host)
    assert requested_hosts == ["127.0.0.1", host]
