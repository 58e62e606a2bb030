import http.server
import io
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpucp import InputError
from gpucp.datasets import cached_twitch_gamers, musae_twitch, twitch, twitch_gamers

EDGES = "numeric_id_1,numeric_id_2\n2,0\n0,1\n"
NODES = """views,mature,life_time,created_at,updated_at,numeric_id,dead_account,language,affiliate
30,1,300,2016-01-01,2018-01-01,2,0,DE,0
10,0,100,2016-01-01,2018-01-01,0,0,EN,1
40,0,400,2016-01-01,2018-01-01,3,0,NO,0
20,1,200,2016-01-01,2018-01-01,1,1,EN,1
"""


def zipped(edges=EDGES, nodes=NODES):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("twitch_gamers/large_twitch_edges.csv", edges)
        archive.writestr("__MACOSX/twitch_gamers/._large_twitch_edges.csv", "\0")
        if nodes is not None:
            archive.writestr("large_twitch_features.csv", nodes)
    return buffer.getvalue()


def check(dataset):
    assert not dataset.synthetic
    assert dataset.graph.to_scipy().toarray().tolist() == [[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert dataset.X.tolist() == [[1, 0, 1, 100], [1, 1, 1, 200], [0, 1, 0, 300], [0, 0, 0, 400]]
    assert dataset.X.dtype == dataset.y.dtype == np.float64
    assert dataset.y.tolist() == [10, 20, 30, 40]
    assert dataset.languages.tolist() == ["EN", "EN", "DE", "NO"]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Every test here has an empty cache, and a download URL on this loopback server."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.status, local.body, local.requests = 200, zipped(), 0
        monkeypatch.setattr(twitch, "GAMERS_URL", f"http://127.0.0.1:{local.server_port}/twitch_gamers.zip")
        monkeypatch.setenv("GPUCP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=local.serve_forever, args=(0.002,), daemon=True).start()
        yield local
        local.shutdown()


def test_a_zip_and_a_folder_give_the_same_rows_in_node_order(device, tmp_path, server):
    (tmp_path / "any.zip").write_bytes(zipped(nodes=NODES + NODES.splitlines()[1]))
    check(twitch_gamers(tmp_path / "any.zip"))
    zipfile.ZipFile(io.BytesIO(zipped())).extractall(tmp_path / "folder")
    check(twitch_gamers(str(tmp_path / "folder")))
    assert server.requests == 0


def test_the_download_happens_once(device, server):
    pytest.importorskip("pooch")
    assert cached_twitch_gamers() is None
    with pytest.raises(InputError, match="give its path, or allow the download"):
        twitch_gamers(download=False)
    assert server.requests == 0
    check(twitch_gamers())
    assert cached_twitch_gamers().read_bytes() == server.body
    check(twitch_gamers())
    check(twitch_gamers(download=False))
    assert server.requests == 1


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, b"", "404"),
        (200, b"<html>Please sign in</html>", "not a zip"),
        (200, zipped()[:-30], "not a zip"),
        (200, zipped(nodes=None), "large_twitch_features.csv"),
    ],
    ids=["missing", "page", "cut off", "other members"],
)
def test_a_failed_download_leaves_nothing_in_the_cache(tmp_path, server, status, body, cause):
    pytest.importorskip("pooch")
    server.status, server.body = status, body
    with pytest.raises(InputError, match=f"cannot download .*{cause}"):
        twitch_gamers()
    assert not list((tmp_path / "cache").iterdir())


def test_a_download_without_pooch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(InputError, match="needs Pooch"):
        twitch_gamers()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"plain text", "any.zip cannot be read"),
        (zipped(nodes=None), "one file named large_twitch_features.csv, and it holds none"),
        (zipped(EDGES + "1,4\n"), "large_twitch_edges.csv: the node table has no row for 4"),
        (zipped(EDGES + "1"), "large_twitch_edges.csv cannot be read"),
        (zipped(EDGES + "1,\n"), "missing in column 'numeric_id_2'"),
        (zipped(nodes=NODES.replace("views", "hits")), "large_twitch_features.csv cannot be read.*views"),
        (zipped(nodes=NODES.replace(",3,0,NO", ",2,0,NO")), "numeric_id 2 conflict"),
        (zipped(nodes=NODES.replace(",3,0,NO", ",7,0,NO")), "there is no row for 3"),
        (zipped(nodes=NODES.splitlines(keepends=True)[0]), "has no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files_are_named(tmp_path, content, message):
    (tmp_path / "any.zip").write_bytes(content)
    with pytest.raises(InputError, match=message):
        twitch_gamers(tmp_path / "any.zip")


def test_a_missing_path_and_two_copies_are_refused(tmp_path):
    with pytest.raises(InputError, match="nowhere cannot be read"):
        twitch_gamers(tmp_path / "nowhere")
    for copy in "ab":
        zipfile.ZipFile(io.BytesIO(zipped())).extractall(tmp_path / copy)
    with pytest.raises(InputError, match=r"it holds 'a/large_twitch_features\.csv', 'b/"):
        twitch_gamers(tmp_path)


def test_the_real_column_layout_is_read(device, data, tmp_path):
    head = data / "twitch" / "gamers_features_head.csv"
    (tmp_path / "any.zip").write_bytes(zipped(nodes=head.read_bytes()))
    dataset, expected = twitch_gamers(tmp_path / "any.zip"), pd.read_csv(head).sort_values("numeric_id")
    assert np.array_equal(dataset.y, expected["views"])
    assert np.array_equal(dataset.X[:, 1:], expected[["mature", "affiliate", "life_time"]])


@pytest.mark.parametrize(
    ("language", "nodes", "edges"), [("DE", 9_498, 153_138), ("engb", 7_126, 35_324), ("PTBR", 1_912, 31_299)]
)
def test_musae_rows_are_joined_by_new_id(device, data, language, nodes, edges):
    dataset = musae_twitch(data / "twitch", language)
    assert (dataset.graph.n_nodes, dataset.graph.n_edges) == (nodes, edges)
    expected = pd.read_csv(data / "twitch" / f"{language.upper()}_target.csv").sort_values("new_id")
    assert np.array_equal(dataset.y, expected["views"])
    assert np.array_equal(dataset.X, expected[list(dataset.feature_names)].astype(float))


def test_musae_files_may_keep_their_published_names(device, tmp_path):
    (tmp_path / "RU").mkdir()
    (tmp_path / "RU" / "musae_RU_edges.csv").write_text("from,to\n0,1\n")
    (tmp_path / "RU" / "musae_RU_target.csv").write_text(
        "id,days,mature,views,partner,new_id\n50,7,True,9,False,1\n40,6,False,8,True,0\n"
    )
    assert musae_twitch(tmp_path, "RU").X.tolist() == [[6, 0, 1], [7, 1, 0]]
    with pytest.raises(InputError, match=r"FR_target\.csv"):
        musae_twitch(tmp_path, "FR")
