"""The presets for public data sets."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fastmu2v.errors import InputError, SettingError
from fastmu2v.preprocessing import presets
from fastmu2v.preprocessing.prepare import prepare
from tests.tables import collect_labels, write_file


@pytest.mark.parametrize(
    ("preset", "directory", "counts", "fields"),
    [
        ("movielens-100k", "ml-100k", (100_000, 55_375, 943), "age gender occupation genre year"),
        ("deskdrop", "deskdrop", (72_312, 11_226, 1_895), "os browser region country title"),
        ("caixin", "caixin", (84_657, 84_657, 9_235), "title"),
        ("globo", "globo", (2_988_181, 2_988_181, 322_897), "environment device os country region"),
    ],
)
def test_preset_gives_expected_counts_and_fields(preset, directory, counts, fields, real_data):
    data = prepare(real_data / directory, preset=preset)
    assert (len(data.liked), data.liked.sum(), len(data.users)) == counts
    names = data.users.vocabulary.strings.to_pylist() + data.items.vocabulary.strings.to_pylist()
    assert {name.partition("=")[0] for name in names} == set(fields.split())


def test_deskdrop_preset_reads_urls_and_accepts_overrides(tmp_path):
    write_file(
        tmp_path,
        "timestamp,eventType,contentId,personId,userAgent,userRegion,userCountry\n"
        "1465413032,VIEW,-1,-2,,SP,BR\n",
        "users_interactions.csv",
    )
    articles = write_file(
        tmp_path,
        "timestamp,eventType,contentId,url,title,text\n"
        "1465419999,CONTENT REMOVED,-1,http://gone.org,Gone,\n"
        '1465410000,CONTENT SHARED,-1,http://ab.org/cd,A Title,"two\nlines"\n',
        "shared_articles.csv",
    )
    data = prepare(articles.parent, preset="deskdrop", positive="all")
    assert collect_labels(data.items) == {"-1": {"url=ab", "url=org", "url=cd"}}
    assert (data.items.titles.to_pylist(), data.items.published[0]) == (["A Title"], 1465410000000)


def test_preset_rejects_unknown_name_or_invalid_directory(tmp_path):
    with pytest.raises(SettingError, match="movielens-100k"):
        prepare(tmp_path, preset="movielens")
    with pytest.raises(InputError, match="reads a directory"):
        prepare(preset="caixin")
    with pytest.raises(InputError, match=r"no clicks\.csv"):
        prepare(tmp_path, preset="caixin")


@pytest.fixture
def requested_paths(tmp_path, monkeypatch):
    """The paths requested from a loopback server that has a minimal MovieLens archive."""
    archive, paths = io.BytesIO(), []
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("ml-100k/u.data", "1\t5\t4\t881250949\n")
        zip_file.writestr("ml-100k/u.user", "1|24|M|writer|85711\n")
        zip_file.writestr("ml-100k/u.genre", "Action|0\nFilm Noir|1\n\n")
        zip_file.writestr(
            "ml-100k/u.item", "5|Café (1995)|01-Jan-1995||url|0|1\n".encode("latin-1")
        )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200 if self.path == "/ml-100k.zip" else 404)
            self.end_headers()
            self.wfile.write(archive.getvalue())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/ml-100k.zip"
        monkeypatch.setattr(presets, "MOVIELENS_URL", url)
        monkeypatch.setattr(presets, "MOVIELENS_MD5", hashlib.md5(archive.getvalue()).hexdigest())
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield paths
        server.shutdown()


def test_movielens_is_downloaded_once(requested_paths):
    for _ in range(2):
        data = prepare(preset="movielens-100k")
    assert len(requested_paths) == 1
    assert collect_labels(data.users) == {"1": {"age=20 to 29", "gender=m", "occupation=writer"}}
    assert collect_labels(data.items) == {"5": {"genre=film noir", "year=1995"}}
    assert data.items.titles.to_pylist() == ["Café (1995)"]


@pytest.mark.parametrize(
    ("name", "message"), [("MOVIELENS_MD5", "checksum"), ("MOVIELENS_URL", "404")]
)
def test_failed_download_leaves_no_directory(name, message, requested_paths, monkeypatch, tmp_path):
    monkeypatch.setattr(presets, name, getattr(presets, name) + "0")
    with pytest.raises(InputError, match=message):
        prepare(preset="movielens-100k")
    assert not list(tmp_path.rglob("ml-100k"))
