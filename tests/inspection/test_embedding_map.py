"""`make_map`, and its page in a real browser."""

import pytest

import fastmu2v


@pytest.fixture(scope="module")
def embedding_map(biased_model):
    """The suite's only call of UMAP, which compiles slowly."""
    return fastmu2v.make_map(biased_model, sample=200)


def test_map_samples_users_and_clusters_items_by_topic(embedding_map, injection_strings):
    points = embedding_map.points
    assert points["kind"].value_counts()[["user", "item", "user label"]].tolist() == [200, 120, 6]
    assert "The map shows 200 of 400 users." in embedding_map.notes
    positions = (points["x"] + 1j * points["y"]).set_axis(points["kind"] + " " + points["name"])
    topics = injection_strings.script, injection_strings.formula, "art", "law"
    label_positions = positions[[f"item label topic={topic}" for topic in topics]]
    nearest_topics = [
        (label_positions - positions[f"item {row}"]).abs().argmin() for row in range(120)
    ]
    assert sum(topic == row % 4 for row, topic in enumerate(nearest_topics)) >= 110


def test_map_saves_a_png(embedding_map, tmp_path):
    embedding_map.save(tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_map_page_supports_filters_search_and_hover(
    embedding_map, injection_strings, open_page, tmp_path
):
    embedding_map.save(tmp_path / "map.html")
    page, point_count = open_page(tmp_path / "map.html"), len(embedding_map.points)

    def assert_match_count(expected):
        page.locator("#count").get_by_text(f"{expected} of {point_count} points").wait_for()
        assert page.locator(".scatterlayer .point").count() == point_count

    page.select_option("#field", "item: topic")
    assert_match_count(124)
    for topic in (injection_strings.script, injection_strings.formula):
        page.select_option("#value", f"topic={topic}")
        assert_match_count(31)
    page.select_option("#field", "")
    page.fill("#search", "ONERROR")
    assert_match_count(1)
    page.locator(".scatterlayer .trace:last-child .point").hover(force=True)
    assert injection_strings.markup in page.locator(".hovertext").text_content()
