import base64
import csv
import json
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from atari_dqn.reports import formats
from atari_dqn.reports.tables import Table
from atari_dqn.runs.folder import find_runs

NAME = r"=1+1 <b>[red]$x^$|a_b & 5% #{\end} é日"


@pytest.fixture
def oddly_named(make_run, runs):
    for seed in (0, 1):
        run = make_run(name=NAME + "\x1b\n", seed=seed, final=-seed, episodes=[(10, 1), (20, 2)], steps=1000)
        (run.path / "video.mp4").write_bytes(b"seed%d" % seed)
    make_run("Alien", final=1)
    make_run(f"custom:{NAME}", preset="plain", final=1, episodes=[(10, 1)])
    return runs


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_terminal_keeps_names_and_numbers_whole(oddly_named, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    formats.print_report(find_runs([oddly_named]))
    text = capsys.readouterr().out
    assert NAME in text
    assert "-0.5 ± 0.7 (2)" in text
    assert "\x1b" not in text


def test_markdown_escapes_names_and_shows_missing_games(oddly_named, report):
    text = report(oddly_named, "--format", "markdown", "--compare", "sb3-zoo")
    assert r"=1+1 \<b\>[red]\$x^\$\|a_b \& 5% #{\\end} é日" in text
    assert "| Alien | 227.8 | 7,128 | - | - | 1.0 (1) | -3.3 | - |" in text.replace("\N{EN DASH}", "-")
    assert "1. Training frames: 4k here, published 40M." in text


def test_a_caption_gives_the_published_budget_to_the_published_agents_alone(make_run, runs, report):
    make_run(preset="quick", steps=1_000_000, final=1)
    text = report(runs, "--format", "markdown")
    assert "Published agents trained for 400k frames." in text and "Training frames: 4M here" in text
    assert "100,000 steps" not in text


def test_csv_holds_numbers_and_no_formulas(oddly_named, report):
    rows = list(csv.DictReader(report(oddly_named, "--format", "csv").splitlines()))
    pong = next(row for row in rows if NAME in row["agent"] and row["game"] == "Pong")
    assert (pong["agent"].strip(), pong["value"], pong["seeds"]) == ("'" + NAME, "-0.5", "2")


def test_html_is_one_offline_page(oddly_named, report):
    page = Page(report(oddly_named, "--format", "html"))
    assert NAME in page.text
    assert {"table", "img", "video"} <= page.tags
    assert "b" not in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert base64.b64decode(page.links[-1].partition(",")[2]) == b"seed0"


def test_html_names_the_videos_that_do_not_fit(oddly_named, report, monkeypatch):
    monkeypatch.setattr(formats, "MOST_VIDEO_BYTES", 1)
    page = Page(report(oddly_named, "--format", "html"))
    assert "video" not in page.tags
    assert "only in their runs' folders: Pong" in page.text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(oddly_named, report, tmp_path):
    report(oddly_named, "--output", tmp_path / "report.tex")
    subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert "Overfull" not in (tmp_path / "report.log").read_text(errors="replace")


def test_the_extension_gives_the_format(report, tmp_path):
    assert (
        report("--games", "atari5", "Ms. Pac-Man", "--compare", "Wang2016/dqn", "--output", tmp_path / "a.JSON") == ""
    )
    (comparison,) = json.loads((tmp_path / "a.JSON").read_text())["comparisons"]
    assert comparison["games"] == ["BattleZone", "DoubleDunk", "MsPacman", "NameThisGame", "Phoenix", "Qbert"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere", "no run in nowhere"),
        ("--compare dopamin", "Did you mean dopamine"),
        ("--games Pongg", "Did you mean Pong"),
        ("--games CartPole", "no published score"),
        ("runs --games Alien", "none of these runs"),
        ("--output a.docx", "add --format"),
        ("--output a.png --format csv", "Drop --format"),
        ("--output a.png --plot values", "nothing to draw"),
        ("--output a.png --y-range 1 1", "the lower first"),
        ("--plot values", "--output curves.png"),
        ("--output runs --format csv", "not a plain file"),
        ("--output runs/run0/episodes.csv", "belongs to the run"),
        ("--output runs/run0/evaluated/a.json", "belongs to the run"),
        ("--output runs/run0/config.toml/a.csv", "belongs to the run"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(make_run, refusal, tmp_path, monkeypatch, arguments, words):
    make_run()
    monkeypatch.chdir(tmp_path)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert words in refusal(*arguments.split())
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("episodes.csv", "step,frames,score\n1,4,many\n"),
        ("evaluations.csv", "other,columns\n"),
        ("summary.json", "{}"),
        ("final_evaluation.json", '{"step": null}'),
    ],
)
def test_a_damaged_file_is_named(make_run, runs, refusal, file, content):
    path = make_run().path / file
    path.write_text(content)
    assert f"cannot read {path}" in refusal(runs)


def test_headings_break_between_settings(make_run, runs, report):
    for name in ("dqn-double-learning_rate1e-05", "dqn-double-n_step3-no_replay", "dqn-double", "dqn-n_step3"):
        make_run(name=name, final=1)
    assert max(map(len, report(runs).splitlines())) <= 120
    assert r"\strut dqn-\\\strut double-\\\strut learning\_\\\strut rate1e-05\textsuperscript{1}" in report(
        runs, "--format", "latex"
    )


def test_three_or_more_footnotes_in_a_row_make_a_range():
    table = Table("", "", notes=list("abcdefgh"))
    assert table.noted("", list("abcefh")).marks == "1-3,5,6,8"
