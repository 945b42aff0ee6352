"""`fastmu2v serve` as a process on loopback, with real workers and a real browser."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fastmu2v
from bench.processes import run_fastmu2v_server

TOKEN = "a-long-enough-secret"
HTML_INJECTION = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def served_workspace(trained_workspace, tmp_path_factory):
    return shutil.copytree(trained_workspace, tmp_path_factory.mktemp("served") / "mu2v")


@pytest.fixture(scope="module")
def client(served_workspace):
    with run_fastmu2v_server(served_workspace, workers=2, token=TOKEN) as server:
        # A new connection for each request, so that they reach both workers.
        headers = {"authorization": f"Bearer {TOKEN}", "connection": "close"}
        with httpx2.Client(
            base_url=server.url, headers=headers, timeout=60, trust_env=False
        ) as client:
            yield client


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


def get_display_names(items):
    return items["title"].mask(items["title"] == "", items["item_id"]).tolist()


def test_requests_succeed_and_see_new_items_during_reloads(client, served_workspace):
    def add_and_request_item(index):
        item_id = f"news-{index}"
        assert client.post("/items", json={"items": [{"item_id": item_id}]}).json()["added"] == 1
        for _ in range(10):
            (item,) = client.post("/recommend", json={"only": [item_id]}).json()["items"]
            assert item["item_id"] == item_id
            assert client.get("/recommend?user=reader-0001").status_code == 200

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(add_and_request_item, range(6)))
    assert len(fastmu2v.load(served_workspace / "model").data.items) == 512 + 6
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    counts = {
        sample.labels["route"]: sample.value for sample in samples if sample.name.endswith("_count")
    }
    assert (counts["/items"], counts["/recommend"]) == (6, 120)


def test_page_updates_recommendations_from_labels_and_likes(client, served_workspace, page):
    from playwright.sync_api import expect

    client.post(
        "/items",
        json={"items": [{"item_id": "markup", "title": HTML_INJECTION, "topic": "markup"}]},
    )
    model, titles = fastmu2v.load(served_workspace / "model"), page.locator("#list span")
    page.goto(str(client.base_url))
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_label("Token").press("Enter")
    expect(titles).to_have_text(get_display_names(model.recommend(labels={})))
    page.get_by_label("occupation").select_option("chef")
    from_labels = model.recommend(labels={"occupation": "chef"})
    expect(titles).to_have_text(get_display_names(from_labels))
    page.get_by_role("button", name="Like").first.click()
    from_history = model.recommend(
        labels={"occupation": "chef"}, history=from_labels["item_id"][:1]
    )
    expect(titles).to_have_text(get_display_names(from_history))
    page.get_by_role("button", name="Undo").click()
    expect(titles).to_have_text(get_display_names(from_labels))
    page.get_by_label("topic").select_option("markup")
    expect(titles).to_have_text([HTML_INJECTION])


def test_api_documentation_requests_no_other_host(client, page):
    from playwright.sync_api import expect

    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{client.base_url}/docs")
    expect(page.get_by_text("/recommend/batch")).to_be_visible(timeout=30_000)
    assert all(url.startswith((str(client.base_url), "data:")) for url in requested_urls)
