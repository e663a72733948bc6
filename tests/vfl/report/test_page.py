import base64
import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from tests.support.browser import check_layout, open_report
from vfl.report import Arrow, Page, byte_size, duration, figure

AWKWARD = "</td><script>alert(1)</script> \"' & {{ 7*7 }} $5_^ to $9 火锅"


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page.html())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def plot_labels(self):
        (source,) = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        svg = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
        return [node.text for node in svg.iter("{http://www.w3.org/2000/svg}text")]


def page_of(text):
    page = Page(text, text)
    page.heading(text)
    page.paragraph(text)
    page.note(text)
    page.bullets([text], text)
    page.facts({text: text})
    page.steps({text: text})
    page.table([text, "value"], [[text], [text, -1.5]], bar=1, folded=text)
    page.diagram(text, text, [Arrow(text, text, True, text, text)])
    with page.plot(text, caption=text) as axes:
        axes.plot([1, 2])
    return page


def test_text_never_becomes_markup():
    plain, awkward = Parsed(page_of("PLAIN")), Parsed(page_of(AWKWARD))
    assert [(tag, list(attributes)) for tag, attributes in awkward.tags] == [
        (tag, list(attributes)) for tag, attributes in plain.tags
    ]
    assert awkward.text == plain.text.replace("PLAIN", AWKWARD)


def test_long_and_awkward_text_fits_a_browser_window(tmp_path):
    text = AWKWARD + "x" * 200
    page_of(text).write(tmp_path / "report.html")
    with open_report(tmp_path / "report.html") as page:
        page.click("summary")
        check_layout(page)
        assert page.inner_text("tbody td") == text


def test_a_page_refers_to_no_other_file(tmp_path):
    page_of("火锅 \udce9").write(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h1>火锅 ?</h1>" in html
    assert set(re.findall(r'(?:src|href)="(\w+:?)', html)) == {"data:"}
    assert "url(" not in html


@pytest.mark.filterwarnings("error")
def test_plot_labels_stay_text_whatever_the_users_settings():
    page = Page("plots")
    with matplotlib.rc_context({"text.usetex": True}):
        with page.plot("title", x=AWKWARD, y="bell \a") as axes:
            axes.semilogy([1, 2], [0.01, 1000], label=f"line {AWKWARD}")
        assert matplotlib.rcParams["text.usetex"]
    labels = Parsed(page).plot_labels()
    assert {AWKWARD, f"line {AWKWARD}", "bell \ufffd", "0.01", "1,000"} <= set(labels)


def test_plots_from_threads_equal_a_plot_made_alone():
    with ThreadPoolExecutor(3) as threads:
        pages = set(threads.map(lambda _: page_of("$x$").html(), range(3)))
    assert pages == {page_of("$x$").html()}


def test_tables_format_numbers_and_draw_bars_from_zero():
    page = Page("table")
    page.table(
        ["name", "value"], [["group"], ["a", np.int64(3000)], ["b", -1000.2], ["c", None]], bar=1
    )
    parsed = Parsed(page)
    assert re.search(r"group\s+a\s+3,000\s+b\s+-1,000\s+c", parsed.text)
    assert [attributes["style"] for _, attributes in parsed.tags if "style" in attributes] == [
        "margin-left:25.0%;width:75.0%",
        "margin-left:0.0%;width:25.0%",
        "margin-left:25.0%;width:0.0%",
    ]


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (figure, 0.5, "0.500"),
        (figure, -0.0, "0"),
        (figure, 99.97, "100"),
        (figure, 1234567.8, "1,234,568"),
        (figure, float("nan"), "–"),
        (byte_size, 12, "12 B"),
        (byte_size, 999_900, "1.00 MB"),
        (duration, 0.0000042, "4.20 µs"),
        (duration, 0.25, "250 ms"),
        (duration, 90, "90 s"),
        (duration, 9000, "2.50 h"),
    ],
)
def test_units(write, value, text):
    assert write(value) == text
