import csv
import gzip
import json
import re
import shutil
import subprocess
from collections import defaultdict
from html import unescape

import pytest

import warpsim
from tests.gemms import gemm
from warpsim.views.html import as_document
from warpsim.views.page import Facts, Heading, Paragraph, Table
from warpsim.views.terminal import as_text

TITLE = "<script>document.title = 'ran'</script> <b>$x^$</b> [bold] & \"co\""
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TRACE_PROCESSOR = shutil.which("trace_processor_shell") or shutil.which("trace_processor")
PROBE = """<script>onload = () => { document.body.textContent = JSON.stringify({
  title: document.title, heading: document.querySelector("h1").textContent, text: document.body.innerText,
  foreign: document.querySelectorAll("body script, body b, link, [href]").length,
  images: [...document.images].map(image => [image.alt, image.src.startsWith("data:") && image.naturalWidth > 0]),
  overflow: document.documentElement.scrollWidth - innerWidth }) }</script>"""


@pytest.fixture(scope="module")
def result():
    return warpsim.run(gemm({"base": "a100", "title": TITLE}, 192, 128, 256, threadblock="64x64x32"))


def test_text_stays_text_in_every_kind_of_block():
    text = "<i>\x1b[2J"
    page = [Heading(text), Paragraph(text), Facts([(text, text)]), Table([text], "<", [[text]], text)]
    assert as_document(text, page).decode().count("&lt;i&gt;") == 9
    assert as_text(page).plain.count("<i>\\x1b[2J") == 7


def test_the_verdict_heads_the_report_and_fits_a_screen(result):
    text = str(result)
    assert text.startswith("Bound by")
    assert text[: text.index("\nGPU")].count("\n") < 20
    assert TITLE in text


def test_jupyter_gets_the_report_and_a_picture(result):
    html = result._repr_html_()
    assert "Bound by" in html
    assert html.count("<img") == 1
    assert "<script>" not in html


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="no Chromium here")
def test_a_browser_shows_every_picture_and_the_users_text_as_it_was(result, tmp_path):
    """The report forbids scripts, so a copy without that policy carries one that inspects the page."""
    path = result.export(tmp_path / "report.html")
    probed, count = re.subn(r'<meta http-equiv="Content-Security-Policy".*?>', PROBE, path.read_text("utf-8"))
    path.write_text(probed, "utf-8")
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--headless", "--no-sandbox", "--disable-gpu", *quiet, f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([BROWSER, *options, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120)
    seen = json.loads(unescape(re.search(r"<body.*?>(.*)</body>", dom.stdout, re.DOTALL)[1]))
    assert count == 1
    assert seen["title"] == seen["heading"] == f"{TITLE}: 192 x 128 x 256"
    assert result.verdict.headline in seen["text"]
    assert (seen["foreign"], max(seen["overflow"], 0)) == (0, 0)
    names = ["timeline", "errors", "stalls", "roofline", "warps", "instructions", "pipes"]
    assert seen["images"] == [[name, True] for name in names]


def test_perfettos_spans_nest_and_cover_every_block_and_issue(result, tmp_path):
    events = json.loads(gzip.decompress(result.export(tmp_path / "trace.json.gz").read_bytes()))["traceEvents"]
    spans, tracks = [event for event in events if event["ph"] == "X"], defaultdict(list)
    for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
        start, open_ends = round(1000 * span["ts"]), tracks[span["pid"], span["tid"]]
        open_ends[:] = [*(end for end in open_ends if end > start), start + round(1000 * span["dur"])]
        assert open_ends == sorted(open_ends, reverse=True)
    assert sum(span["cat"] == "block" for span in spans) == 6
    assert sum(span["cat"] == "instruction" for span in spans) == len(result.trace.events)
    assert set(tracks) <= {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    last_end = result.trace.blocks["end"].max() / result.trace.clock_mhz
    assert max(span["ts"] + span["dur"] for span in spans) == pytest.approx(last_end, abs=1e-3)


@pytest.mark.slow
@pytest.mark.skipif(not TRACE_PROCESSOR, reason="Perfetto's trace processor is not on the PATH")
def test_perfettos_trace_processor_takes_the_whole_trace(result, tmp_path):
    counts = [
        "stats where severity in ('error', 'data_loss') and value > 0",
        "slice where category = 'block'",
        "slice where category = 'instruction' and (depth = 0 or dur = 0)",
        "slice where category = 'stall' and depth = 0",
        "counter_track where name like 'pipe_tensor%'",
    ]
    (tmp_path / "query.sql").write_text("select " + ", ".join(f"(select count(*) from {rows})" for rows in counts))
    command = [TRACE_PROCESSOR, "-q", tmp_path / "query.sql", result.export(tmp_path / "trace.json.gz")]
    *_, row = csv.reader(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip().splitlines()
    )
    assert list(map(int, row)) == [0, 6, len(result.trace.events), 0, 1]


def test_an_unknown_kind_of_file_is_refused(result, tmp_path):
    with pytest.raises(warpsim.WarpsimError, match=r"should end in one of \.html"):
        result.export(tmp_path / "report.docx")
