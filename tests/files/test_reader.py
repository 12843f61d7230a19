import gzip
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from cardwatch.errors import CardwatchError
from cardwatch.files import sources
from cardwatch.files.formats import delimited
from cardwatch.files.reader import Reader, read_profiles
from cardwatch.records.events import Kind
from cardwatch.records.settings import InputSettings
from tests.support.cards import VISA, leaks, spaced

HEADER = "transaction_id,timestamp,customer_id,amount,merchant_id,is_fraud"
CLEAN = f"""{HEADER}
1,2019-12-04T00:01:00Z,007,1234.56,Café €,1
2,2019-12-21T17:30:00Z,007,-277.30,"Smith, Sons",0
3,2019-12-22T09:00:00Z,9223372036854775809,1784,Shop,0
"""
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"customer_id": pl.String})
SEMICOLONS = f"""{HEADER.replace(",", ";")}
1;4.12.2019 0:01;007;1.234,56;Café €;Yes
2;21.12.2019 17:30;007;-277,3;Smith, Sons;No
3;22.12.2019 9:00;9223372036854775809;1.784;Shop;No
"""
AMERICAN = f"""{HEADER}
1,12/4/2019 0:01,007,"$1,234.56",Café €,TRUE
2,12/21/2019 5:30 PM,007,($277.30),"Smith, Sons",FALSE
3,12/22/2019 9:00,9223372036854775809,"1,784",Shop,FALSE
"""


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(*sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.set_properties({"created": datetime(2025, 1, 1)})
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Sheet1!$A$1:$A$2"})
        book.add_chartsheet().set_chart(chart)
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return buffer.getvalue()


TYPED = FRAME.with_columns(pl.col("timestamp").str.to_datetime("%Y-%m-%dT%H:%M:%SZ"))
RECORDS = FRAME.to_dicts()
SAVED = {
    "semicolons": SEMICOLONS,
    "american": AMERICAN,
    "tabs": FRAME.write_csv(separator="\t"),
    "pipes": FRAME.write_csv(separator="|"),
    "quoted": FRAME.write_csv(quote_style="always"),
    "spaced": FRAME.write_csv(separator="|", quote_style="always").replace("|", ", "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "titles": "Card report, December\n# Exported; 2020\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,,,\n  \n2,") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "headers": CLEAN.replace(HEADER, " TRANSACTION_ID ,Timestamp,Customer Id,AMOUNT ,merchantId,Is Fraud"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": FRAME.write_ndjson(),
    "json lines, untidy": ("\n" + FRAME.write_ndjson().replace("amount", "Amount")).replace("\n", "\r\n\r\n"),
    "json lines, utf-16": FRAME.write_ndjson().encode("utf-16"),
    "json lines, gzip": gzip.compress(FRAME.write_ndjson().encode("utf-8-sig")),
    "json": FRAME.write_json(),
    "json, indented": json.dumps(RECORDS, indent=2),
    "json, wrapped": json.dumps({"count": 3, "data": RECORDS}),
    "json, wrapped and indented": json.dumps({"count": 3, "data": RECORDS}, indent=2),
    "json, wrapped by hand": f'{{"count": 3,\n"data": {FRAME.write_json()}\n}}',
    "json, one after another": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "parquet": parquet(TYPED),
    "parquet, other types": parquet(
        TYPED.cast({"amount": pl.Float32, "merchant_id": pl.Categorical, "is_fraud": pl.Boolean})
    ),
    "parquet, decimals": parquet(TYPED.cast({"amount": pl.Decimal(10, 2), "transaction_id": pl.Float64})),
    "parquet, zoned": parquet(
        TYPED.with_columns(pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"))
    ),
    "parquet, gzip": gzip.compress(parquet(TYPED)),
    "excel": workbook([["Read me"]], [["Report"], [], TYPED.columns, *TYPED.rows()]),
}


@pytest.fixture
def read(tmp_path):
    def read(data, what="transactions", **settings):
        path = tmp_path / "export.csv"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        settings = InputSettings(secret="key", **settings)
        return read_profiles(path, settings) if what == "profiles" else Reader(settings).events(path, what)

    return read


def causes(file):
    return [(reject.position, reject.cause) for reject in file.reading.rejects]


def test_a_clean_file(read):
    file = read(CLEAN)
    assert file.events.rows["amount"].tolist() == [1234.56, -277.3, 1784]
    assert file.events.rows["time"][0] == 1575417660_000_000
    assert file.events.text_of(1)[:3] == ("2", "007", "Smith, Sons")
    assert file.verdicts.tolist() == [Kind.FRAUD_LABEL, Kind.GENUINE_LABEL, Kind.GENUINE_LABEL]


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_as_the_clean_one(read, name):
    clean, file = read(CLEAN), read(SAVED[name])
    assert file.reading.rejects == []
    assert file.events.text == clean.events.text
    assert file.events.rows.tobytes() == clean.events.rows.tobytes()
    assert file.verdicts.tolist() == clean.verdicts.tolist()


def test_doubtful_dates_stop_the_run_and_name_the_remedy(read):
    text = "timestamp,customer_id,amount\n01/02/2025,a,1\n03/03/2025,a,1\n03/04/2025,a,1\n"
    with pytest.raises(CardwatchError, match=r"line 2: day and month .*--date-order"):
        read(text)
    assert read(text, date_order="day-first").events.rows["time"][0] == 1738368000_000_000


def test_the_last_row_can_settle_the_date_order(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    file = read("timestamp,customer_id,amount\n" + "01/02/2025,a,1\n" * 50 + "01/13/2025,a,1\n")
    assert file.events.rows["time"][:50].tolist() == [1735776000_000_000] * 50


def test_doubtful_numbers_stop_the_run_and_name_the_remedy(read):
    text = "timestamp;customer_id;amount\n2025-01-01;a;1.234\n2025-01-01;a;5\n2025-01-01;a;2.500\n"
    with pytest.raises(CardwatchError, match=r"line 2: thousands and decimals .*--decimal-mark"):
        read(text)
    assert read(text, decimal_mark="comma").events.rows["amount"][0] == 1234
    assert read(text.replace(";", ",")).events.rows["amount"][0] == 1.234


def test_ids_that_a_spreadsheet_rounded_are_refused(read):
    file = read("timestamp;customer_id;amount\n2025-01-01;4,53E+11;1\n2025-01-01;12;1\n")
    assert causes(file) == [(2, "mangled_id")]
    assert "formatted as text" in file.reading.rejects[0].detail
    rows = [["timestamp", "customer_id", "amount"], [date(2025, 1, 1), 4111111111111110, 1]]
    assert causes(read(workbook(rows))) == [(2, "mangled_id")]
    assert causes(read(workbook([*rows, [date(2025, 1, 1), int(VISA), 1]]))) == []  # digits were kept
    rows[1][1] = "4111111111111110"
    assert causes(read(workbook(rows))) == []


def test_a_missing_column_lists_those_found_and_the_flag(read):
    with pytest.raises(CardwatchError) as error:
        read(f"timestamp,CARD NO,amount,{spaced(VISA)},\x1b[2J\n2025-01-01,a,1,,\n")
    assert "timestamp, CARD NO, amount, [card number], \\x1b[2J" in str(error.value)
    assert "--map 'customer_id=CARD NO'" in str(error.value)
    with pytest.raises(CardwatchError, match="--map merchant_id=merchant"):
        read(CLEAN.replace("merchant_id", "merchant"), map={"merchant_id": "merchnt"})


def test_a_file_without_a_header_leaks_no_card(read):
    for text in (f"2025-01-01,{VISA},5\n" * 3, json.dumps({VISA: {"a": 1}})):
        with pytest.raises(CardwatchError, match="no column for") as error:
            read(text)
        assert not leaks(VISA, str(error.value))


def test_two_columns_of_one_name_are_not_guessed_between(read):
    with pytest.raises(CardwatchError, match="2 columns are named 'amount'"):
        read("timestamp,customer_id,amount,amount\n2025-01-01,a,1,2\n")


def test_a_date_and_a_time_in_two_columns(read):
    file = read("Date,Time,customer_id,amount\n31/01/2025,09:30,a,1\n", map={"timestamp": "Date+Time"})
    assert file.events.rows["time"].tolist() == [1738315800_000_000]


def test_a_column_can_be_ignored(read):
    text = "timestamp,customer_id,amount,status\n2025-01-01,a,1,married\n"
    assert causes(read(text)) == [(2, "unknown_value")]
    assert causes(read(text, map={"status": ""})) == []
    assert read(text, map={"category": "Status"}).events.text_of(0).category == "married"


def test_dates_alone_are_marked_in_every_format(read):
    frame = pl.DataFrame({"timestamp": [date(2025, 1, 1)], "customer_id": ["a"], "amount": [Decimal(1)]})
    for data in (parquet(frame), frame.write_csv(), workbook([frame.columns, *frame.rows()])):
        assert read(data).events.rows[["time", "date_only"]].tolist() == [(1735689600_000_000, True)]


def test_nested_fields(read):
    frame = pl.DataFrame({"at": [datetime(2025, 1, 1)], "card": [{"token": "c9"}], "amount": [1]})
    for data in (parquet(frame), frame.write_ndjson()):
        file = read(data, map={"timestamp": "at", "customer_id": "card.token"})
        assert file.events.text_of(0).customer_id == "c9"


def test_bad_rows_keep_their_line_numbers_and_spare_the_rest(read):
    lines = [
        "Report",
        "timestamp,customer_id,merchant_id,amount",
        '2025-01-01,a,"two\nlines",1',
        "",
        "Subtotal,,,1",
        '2025-01-01,a,5" nails,2',
        "2025-01-01,a,Shop 24,7,99",
        '2025-01-01,a,"open,99',
        '2025-01-01,a,"Shop",3',
        "2025-01-01,Total,,99",
        f"2025-01-01,a,{'x' * 10_000_000},99",
        "2025-01-01,a,Shop,4",
    ]
    file = read("\n".join(lines))
    assert file.events.rows["amount"].tolist() == [1, 2, 3, 4]
    assert causes(file) == [
        (6, "bad_timestamp"),
        (8, "malformed"),
        (9, "malformed"),
        (11, "subtotal"),
        (12, "too_large"),
    ]


def test_bad_json_records_spare_the_rest(read):
    good = json.dumps(RECORDS[0])
    bad = ["[" * 10_000, good[:-5], good.replace("1234.56", "NaN"), good.replace("007", "x" * 10_000_000)]
    file = read("\n".join([bad[0], good, "", *bad[1:], good]))
    assert causes(file) == [(1, "too_deep"), (4, "malformed"), (5, "bad_number"), (6, "too_large")]
    assert len(file.events) == 2
    file = read(f"[{good}, {bad[2]}, {good}, {bad[1]}")
    assert (len(file.events), causes(file)) == (2, [(2, "bad_number"), (4, "malformed")])


@pytest.mark.parametrize(
    "first", ["[]", '[{"a": 1}]', '{"a": [', "null", '{"a": "' + " " * 500_000 + '"}'], ids=len
)
def test_a_bad_first_line_does_not_change_the_format(read, first):
    file = read(f"{first}\n{FRAME.write_ndjson()}")
    assert (len(file.events), [reject.position for reject in file.reading.rejects]) == (3, [1])


def test_an_unreadable_label_does_not_cost_its_transaction(read):
    file = read(CLEAN.replace("€,1", "€,perhaps"))
    assert (len(file.events), file.verdicts[0], file.reading.unreadable_labels) == (3, 0, 1)


@pytest.mark.parametrize("seed", range(4))
def test_block_size_changes_nothing(read, monkeypatch, seed):
    rng = random.Random(seed)
    cells = ["Shop"] * 30 + ['"a, b"', '"a\nb"', '"say ""hi"""', '5" nail', "a,b", "", ' "a, b"', '"a" ']
    rows = [f"2025-01-01,c{n},{rng.choice(cells)},{n}" if rng.random() < 0.97 else "" for n in range(400)]
    text = "\n".join(["timestamp,customer_id,merchant_id,amount", *rows])
    whole = read(text)
    assert len(whole.events) > 350
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    cut = read(text)
    assert (cut.events.text, causes(cut)) == (whole.events.text, causes(whole))


@pytest.mark.parametrize("name", ["american", "gzip", "json", "json lines", "parquet", "excel", "utf-16"])
def test_a_damaged_file_gives_rows_or_a_message(read, name):
    rng, outcomes = random.Random(name), set()
    whole = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    for _ in range(40):
        at = rng.randrange(len(whole))
        try:
            outcomes.add(len(read(whole[:at] + rng.choice([b"", rng.randbytes(1) + whole[at + 1 :]])).events))
        except CardwatchError as error:
            outcomes.add("export.csv" in str(error))
    assert outcomes - {3} and outcomes <= {0, 1, 2, 3}


@pytest.mark.parametrize("data", ["", "\n", HEADER, "[]", parquet(TYPED.clear())])
def test_a_file_without_rows_is_no_error(read, data):
    file = read(data)
    assert (len(file.events), causes(file)) == (0, [])


def test_a_file_past_the_size_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "MAX_HELD_BYTES", 1000)
    with pytest.raises(CardwatchError, match="larger than"):
        read(gzip.compress(CLEAN.encode() * 100))


def test_profiles(read):
    text = (
        "Customer ID;age;job;annual_income\n007;41;;45.000\nb;400;Cook;1\nc;;Cook;1.250,50\nc;20;Cook;n/a\n"
    )
    frame, reading = read(text, "profiles")
    assert frame.select("customer_id", "age", "job", "annual_income", "region").rows() == [
        ("007", 41, None, 45000, None),
        ("c", 20, "Cook", None, None),
    ]
    assert [(reject.position, reject.cause) for reject in reading.rejects] == [(3, "bad_number")]
