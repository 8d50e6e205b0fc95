from pathlib import Path

import pytest

PAGE = """# Notes é

<!-- report ../runs --compare sb3-zoo -->
outdated
<!-- end -->
Between.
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
    report("--redraw", page)
    table = report("runs", "--compare", "sb3-zoo", "--format", "markdown")
    assert "| 12.5 (1) |" in table
    expected = PAGE.replace("outdated", f"\n#{table.strip()}\n")
    expected = expected.replace('png" -->\n', 'png" -->\n\n![Curves: training](my%20figures/a.png)\n\n')
    assert page.read_text(encoding="utf-8") == expected
    report("runs", "--output", "direct.png")
    assert Path("docs/my figures/a.png").read_bytes() == Path("direct.png").read_bytes()
    report("--redraw", page)
    assert page.read_text(encoding="utf-8") == expected


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("../runs -->\nmine\n<!-- report ../runs", "line 9: this report has no end"),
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
