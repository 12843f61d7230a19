import io

import polars as pl
import pytest

from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import replacing
from cardwatch.files.tables import read_table
from cardwatch.files.writers import write_csv
from cardwatch.records.settings import InputSettings
from cardwatch.records.tokens import token_of
from tests.support.cards import VISA


@pytest.fixture
def table(tmp_path):
    def table(text, **options):
        (tmp_path / "table").write_text(text, "utf-8")
        return read_table(tmp_path / "table", InputSettings(secret="key"), **options)

    return table


def test_numbers_are_parsed_and_text_is_kept(table):
    text = "Title\n\nname;x;y\nA;1,5;1.200\n\nB;n/a;(3)\n"
    assert table(text).rows() == [("A", 1.5, 1200), ("B", None, -3)]
    assert table(text, parse=False).rows() == [("A", "1,5", "1.200"), ("B", "n/a", "(3)")]


def test_one_column_and_json(table):
    assert table("x\n1\n2.5\n").rows() == [(1,), (2.5,)]
    assert table('{"x": 1, "a": {"b": "u"}}\n{"x": 2.5}\n').to_dicts() == [
        {"x": 1, "a.b": "u"},
        {"x": 2.5, "a.b": None},
    ]


def test_decimal_commas_are_not_taken_for_separators(table):
    assert table("x\n1,5\n2,5\n").rows() == [(1.5,), (2.5,)]
    assert table("Report, 2020\nname;x\n" + "a;1,5\n" * 20).rows() == [("a", 1.5)] * 20
    assert table("0,1\n1,5\n2,5\n").rows() == [(1, 5), (2, 5)]


def test_any_name_is_a_name(table):
    assert table("^a.*$,*,a,a\n1,2,3,4\n").rows() == [(1, 2, 3, 4)]


def test_card_numbers_are_replaced_but_not_measurements(table):
    assert table(f"card,x\n{VISA},0.{VISA}\n", parse=False).row(0) == (token_of(VISA, "key"), f"0.{VISA}")


def test_a_broken_row_is_named(table):
    with pytest.raises(CardwatchError, match="line 4: the row has more cells"):
        table("x,y\n1,2\n3,4\n5,6,7\n8,9\n")


def test_csv_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "-1.50", "007", "a\x1b[2J", None]
    write_csv(pl.DataFrame({"=name": cells, "n": -1}), buffer := io.BytesIO())
    written = pl.read_csv(buffer.getvalue(), infer_schema=False)
    assert written.columns == ["'=name", "n"]
    expected = ["'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "' =1", "-1.50", "007", "a [2J", None]
    assert written.rows() == [(cell, "-1") for cell in expected]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), replacing(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
