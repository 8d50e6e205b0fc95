import os
import re
from pathlib import Path

import pytest

PAGE = """# Notes é

<!-- report ../runs --compare sb3-zoo -->
<!-- end -->
```
<!-- report as an example -->
```
<!-- report ../runs --output "my figures/a.png" -->
<!-- end -->
"""


@pytest.fixture
def page(make_run):
    make_run(final=12.5, episodes=[(10, 1), (20, 2)])
    Path("docs").mkdir()
    return Path("docs/notes.md")


@pytest.mark.parametrize("saved", [PAGE, "\ufeff" + PAGE.replace("\n", "\r\n")], ids=["plain", "Windows"])
def test_a_page_gets_its_tables_and_figures_and_keeps_its_own_text(page, report, saved):
    page.write_bytes(saved.encode())
    page.chmod(0o600)
    report("--redraw", page)
    table = report("runs", "--compare", "sb3-zoo", "--format", "markdown")
    assert "| 12.5 (1) |" in table
    expected = PAGE.replace("zoo -->\n", f"zoo -->\n\n#{table.strip()}\n\n")
    expected = expected.replace('png" -->\n', 'png" -->\n\n![Curves: training](my%20figures/a.png)\n\n')
    expected = expected if saved == PAGE else "\ufeff" + expected.replace("\n", "\r\n")
    written = page.read_bytes()
    assert re.sub("end [0-9a-f]{8}", "end", written.decode()) == expected
    assert os.name != "posix" or page.stat().st_mode & 0o777 == 0o600
    report("runs", "--output", "direct.png")
    assert Path("docs/my figures/a.png").read_bytes() == Path("direct.png").read_bytes()
    report("--redraw", page)
    assert page.read_bytes() == written


def test_a_table_is_renewed_but_never_what_a_person_wrote(page, make_run, report, refusal, monkeypatch):
    page.write_text("<!-- report ../runs -->\n<!-- end -->\n")
    report("--redraw", page)
    make_run("Alien", final=777)
    report("--redraw", page)
    drawn = page.read_text(encoding="utf-8")
    assert "| 777" in drawn
    edited = drawn.replace("<!-- end", "Mine.\n<!-- end")
    page.write_text(edited, encoding="utf-8")
    assert "text that no redraw wrote" in refusal("--redraw", page)
    assert page.read_text(encoding="utf-8") == edited

    page.write_text(drawn, encoding="utf-8")
    monkeypatch.setattr("atari_dqn.commands.report.print_warnings", lambda *_: page.write_text("Saved meanwhile."))
    assert "changed meanwhile" in refusal("--redraw", page)
    assert page.read_text() == "Saved meanwhile."


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("../runs -->\nmine\n<!-- report ../runs", "line 10: a place is"),
        ("../runs -->\nmine\n<!-- Report ../runs", "lines 11 to 12 hold text"),
        ('../runs --output "./my figures/a.png"', "an earlier place"),
        ("../runs --output notes.md/a.png", "is a file"),
        ("../nowhere", "nowhere"),
        ("../runs --output ../outside.png", "in or below the page's folder"),
        ("../runs --output other.md", ".png or .svg"),
        ("../runs --format csv", "Leave --format"),
        ("../runs --plot values", "a table has none"),
        ("--redraw notes.md", "--redraw out"),
        ("--help", "unknown flag"),
        ("it's", "double quotes"),
    ],
)
def test_a_bad_place_is_named_and_nothing_is_written(page, refusal, arguments, said):
    text = f"{PAGE}<!-- report {arguments} -->\n<!-- end -->\n"
    page.write_text(text, encoding="utf-8")
    assert said in refusal("--redraw", page)
    assert (page.read_text(encoding="utf-8"), list(Path("docs").iterdir())) == (text, [page])


def test_what_is_no_page_is_refused(page, refusal):
    assert "not a file" in refusal("--redraw", page)
    for content, said in [(b"# Notes", "no place for a report"), (PAGE.encode("utf-16"), "UTF-8")]:
        page.write_bytes(content)
        assert said in refusal("--redraw", page)
    assert "from the page" in refusal("runs", "--redraw", page)
