import json
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bursar._errors import BursarError
from bursar._pricing.formats.aws_offers import OfferStream
from bursar._pricing.formats.detection import parse_table
from bursar._pricing.formats.file import read_table
from bursar._pricing.money import parse_price
from tests.pricing.clouds import spot_list

SAMPLES = Path(__file__).parent / "samples"
OPENCOST = "EndTimestamp,InstanceID,Region,AssetClass,InstanceIDField,InstanceType,MarketPriceHourly,Version\n"


def rows(text):
    table = parse_table(text, "f")
    assert table.problems == []
    return [(row.match, pytest.approx(row.price)) for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        "0.096", "0,096", "$0.096 hourly", "0,096\xa0€", "USD 0.096/hr", "US$ 0.096 per Hour", "$70.08 monthly",
        "70,08 € / month", "2.304/day", "9.6E-02", "'0.096", "\uff10\uff0e\uff10\uff19\uff16",
    ],
)  # fmt: skip
def test_price_is_read_per_hour(text):
    assert parse_price(text) == pytest.approx(0.096)


@pytest.mark.parametrize("text", ["", "free", "NaN", "inf", "-1", "-$1", "$-1", "(1)", "1-2", "5 cents", "5%", "1e12"])
def test_what_is_no_price_is_never_read_as_one(text):
    with pytest.raises(ValueError, match=r"not a price|missing|negative|above the limit"):
        parse_price(text)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("instance_type,price\nm5.large,0.096\ng5.xlarge,1.006\n", id="clean"),
        pytest.param("Prices 2025;\n;\nInstance Type;Price\nm5.large;0,096\n\ng5.xlarge;1,006\n", id="german-excel"),
        pytest.param('TYPE,Hourly Cost (USD)\nm5.large,"0,096"\ng5.xlarge,"1,006"\n', id="quoted-decimal-commas"),
        pytest.param("Cost/month\tMachine type\n70.08\tm5.large\n734.38\tg5.xlarge\n", id="monthly-heading"),
        pytest.param("type,monthly,hourly\nm5.large,1,0.096\ng5.xlarge,1,1.006\n", id="hourly-beside-monthly"),
        pytest.param("type,price,unit\nm5.large,0.096,Hrs\ng5.xlarge,734.38,month\n", id="unit-column"),
        pytest.param("EC2 instance type;€/h\nm5.large;0,096\ng5.xlarge;1,006\n", id="other-headings"),
        pytest.param("type,price\nm5.large,0.096\ng5.xlarge,1.006\nTotal,1.102\n", id="total"),
        pytest.param("Name,Type,$/hr\nM5 Large,m5.large,0.096\nG5 XL,g5.xlarge,1.006\n", id="descriptions"),
    ],
)
def test_spreadsheet_reads_as_the_clean_one(text):
    assert rows(text) == [({"instanceType": "m5.large"}, 0.096), ({"instanceType": "g5.xlarge"}, 1.006)]


@pytest.mark.parametrize(
    ("clean", "total"),
    [
        pytest.param("name,region,hour,hourSpot\ne9,r1,2,1\n", "Total,,2,1\n", id="gcp"),
        pytest.param("hour,hourSpot,name,region\n2,1,e9,r1\n", "2,1,Grand Total:,\n", id="gcp-prices-first"),
        pytest.param("InstanceType,AcceleratorName,AcceleratorCount,Price\na9,,,2\n", "TOTAL,,,2\n", id="skypilot"),
        pytest.param(OPENCOST + ",n1,,node,metadata.name,,2,\n", ",Total,,,,,2,\n", id="opencost"),
        pytest.param("type,price\nm5,2\n", "Subtotal,2\nTotal,2\n", id="own-sheet"),
    ],
)
def test_a_total_is_left_out_of_every_sheet_with_a_note(clean, total):
    assert rows(clean + total) == rows(clean)
    assert parse_table(clean + total, "f").notes[-1].startswith("left out the total on line 3")


@pytest.mark.parametrize(
    ("text", "prices"),
    [
        pytest.param("team,type,price\nTotal,m5.large,1\nweb,c5.large,2\n", [1, 2], id="a team"),
        pytest.param("node,price\nsum,1\nb,2\n", [1, 2], id="a node"),
        pytest.param("type,price\nm5.large,1\nSubtotal,1\nc5.large,2\ntotal,3 USD\n", [1, 2], id="a subtotal"),
    ],
)
def test_amid_the_prices_only_a_subtotal_is_left_out(text, prices):
    assert [price for _, price in rows(text)] == prices


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"linux"', '"linx"', "'linx' is neither linux nor mswin"),
        ('"USD"', '"UDS"', "no prices.USD"),
        ('"5"', '"five"', "'five' is not a price"),
        *((f'"{key}"', '"other"', f"no {key}") for key in ("region", "instanceTypes", "sizes", "size", "valueColumns")),
    ],
)
def test_a_misspelling_in_the_spot_list_is_named_and_the_other_prices_count(right, wrong, cause):
    table = parse_table(spot_list().decode().replace(right, wrong, 1), "f")
    [warning] = table.warnings
    assert cause in warning
    assert [row.price for row in table.rows if row.price != 5] == [0.07, 0.21]
    assert len(table.rows) < 4


def test_the_spot_list_reads_the_same_in_another_case():
    clean = spot_list().decode()
    assert rows(clean.replace('"linux"', '" Linux"')) == rows(clean)
    assert parse_table(clean, "f").warnings == []


def test_two_columns_need_no_header():
    assert rows("My prices\nm5.large;0,096\nnode-1;2\n") == [({"name": "m5.large"}, 0.096), ({"name": "node-1"}, 2)]


def test_ec2instances_export_gives_on_demand_spot_and_windows_prices():
    text = (
        "Name,API Name,Instance Memory,On Demand,Linux Reserved cost,Linux Spot Minimum cost,Windows On Demand cost\n"
        "M5 Large,m5.large,8 GiB,$0.0960 hourly,$0.0600 hourly,$0.0350 hourly,$0.1880 hourly\n"
        "U 6TB,u-6tb1.metal,6144 GiB,unavailable,$39 hourly,unavailable,unavailable\n"
        'P5,p5.48xlarge,2048 GiB,"$71,773.60 monthly",unavailable,unavailable,unavailable\n'
    )
    assert rows(text) == [
        ({"instanceType": "m5.large", "capacityType": "on-demand", "os": "linux"}, 0.096),
        ({"instanceType": "m5.large", "capacityType": "spot", "os": "linux"}, 0.035),
        ({"instanceType": "m5.large", "capacityType": "on-demand", "os": "windows"}, 0.188),
        ({"instanceType": "p5.48xlarge", "capacityType": "on-demand", "os": "linux"}, 98.32),
    ]


@pytest.mark.parametrize(
    ("text", "match"),
    [
        ("type,spot,price\nm5,TRUE,1", {"instanceType": "m5", "capacityType": "spot"}),
        ("type,spot\nm5,1.0 USD", {"instanceType": "m5", "capacityType": "spot"}),
        ("instance,type,price\nm5,On Demand,1", {"instanceType": "m5", "capacityType": "on-demand"}),
        ("name,type,price\nn1,m5,1", {"node": "n1"}),
        ("Provider ID,price\naws:///us-east-1a/i-0ABC,1", {"providerID": "i-0abc"}),
        ('label,price\n"pool=a, tier = b",1', {"label:pool": "a", "label:tier": "b"}),
        ("type,example.com/pool,price\nm5,a,1", {"instanceType": "m5", "label:example.com/pool": "a"}),
        ("name,cpu,nvidia.com/gpu,amd.com/fpga,price\nn1,4,1,2,1", {"name": "n1"}),
        ("type,zone,price\n*,z1,1", {"zone": "z1"}),
        (",n1,,node,metadata.name,,1,", {"node": "n1"}),
    ],
)
def test_columns_say_which_nodes_a_row_is_for(text, match):
    assert rows(text) == [(match, 1)]


@pytest.mark.parametrize(
    ("header", "bad", "cause"),
    [
        ("type,price,note", "b,cheap", "'cheap' is not a price"),
        ("type,price,note", "b,", "missing"),
        ("type,price,note", "b,-2", "negative"),
        ("type,price,note", ",2", "names no node"),
        ("type,price,note", "b,0,096", "split over two cells"),
        ("type,price,note", "b,1,5,", "split over two cells"),
        ("type,price,note", 'b,"1,234"', "fraction or thousands"),
        ("type,price,note", "b,€2", "currency"),
        ("type,price,note", "A,2", "line 2 gives the same nodes another price"),
        ("type,price,note", '"b,2', "not closed"),
        ("type,price,lifecycle", "b,2,maybe", "neither spot nor on-demand"),
        ("type,price,label", "b,2,pool", "not like key=value"),
    ],
)
def test_bad_row_is_named_and_the_others_count(header, bad, cause):
    table = parse_table(f"{header}\na,$1\n{bad}\nc,3\n", "f")
    assert [row.price for row in table.rows] == [1, 3]
    [problem] = table.problems
    assert problem.line == 3
    assert cause in problem.cause


@pytest.mark.parametrize("bad", [",n,,node,metadata.name,,0,25,", ",n,,node,status.name,,1,", ",,,node,,,1,"])
def test_bad_opencost_row_is_named(bad):
    table = parse_table(f"{OPENCOST}{bad}\n,m,,node,metadata.name,,2,\n", "f")
    assert ([row.price for row in table.rows], [problem.line for problem in table.problems]) == ([2], [2])


def test_bad_first_row_of_a_table_with_no_header_is_not_taken_for_a_title():
    assert [problem.line for problem in parse_table("a,cheap\nb,2\n", "f").problems] == [1]


def test_spot_history_keeps_the_newest_linux_price_of_each_zone():
    table = read_table(SAMPLES / "spot-history.json")
    assert [(row.line, row.match["zone"], row.match.get("os"), row.price) for row in table.rows] == [
        (10, "us-east-1a", None, 0.035),
        (24, "us-east-1a", "windows", 0.13),
        (31, "us-east-1b", None, 0.038),
    ]


@pytest.mark.parametrize(
    ("sample", "old", "line", "prices"),
    [("spot-history.json", "0.038000", 31, 2), ("rates.json", "0.005", 5, 4)],
)
def test_bad_value_in_json_is_named_by_its_line(sample, old, line, prices):
    table = parse_table((SAMPLES / sample).read_text().replace(f'"{old}"', '"NaN"'), "f")
    assert ([problem.line for problem in table.problems], len(table.rows)) == ([line], prices)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("type,price\n", "holds no prices"),
        ("a,b,c\n1,2,3\n", "no header with a price column"),
        ("type,list price,our price\na,1,2\n", "both 'list price' and 'our price' could be the price"),
        ('{"prices": []}', "neither OpenCost's rates"),
        ('// ours\n/* per\nhour */ {"CPU": "0.03"}', "line 1: not valid JSON"),
        ('```json\n{"CPU": "0.03"}\n```\n', "line 1: not valid JSON"),
        ("[" * 5000, "nested deeper"),
        ("label,price\n" + "".join(f"k{n}=v,1\n" for n in range(300)), "limit of 256"),
    ],
    ids=[
        "empty",
        "header-only",
        "other-columns",
        "two-prices",
        "other-json",
        "comment",
        "fence",
        "deep",
        "many-labels",
    ],
)
def test_what_is_no_price_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(BursarError, match=cause):
        parse_table(text, "f")


def holds_prices_or_is_refused(text):
    try:
        table = parse_table(text, "f")
    except BursarError:
        return True
    return (table.rows or table.problems) and all(0 <= row.price < math.inf for row in table.rows)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(sorted(SAMPLES.iterdir())), st.data())
def test_damaged_sample_gives_sound_prices_or_a_message(sample, data):
    text = sample.read_text()
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = (
            text[:at] + data.draw(st.text(',;"\n-.e09$*={}[ ', max_size=4)) + text[at + data.draw(st.integers(0, 30)) :]
        )
    assert holds_prices_or_is_refused(text)


VALUES = (
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.text(max_size=8) | st.just([{}]) | st.just("0001-01-01")
)
ENTRY_KEYS = ["InstanceType", "AvailabilityZone", "ProductDescription", "SpotPrice", "Timestamp"]
HISTORY = st.lists(VALUES | st.fixed_dictionaries(dict.fromkeys(ENTRY_KEYS, VALUES | st.just("1"))), max_size=4)
RATES = st.dictionaries(st.sampled_from(["CPU", "RAM", "GPU", "spotCPU", "spotGPU", "cpu"]), VALUES)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(RATES | st.fixed_dictionaries({"SpotPriceHistory": HISTORY}))
def test_json_with_values_of_any_type_gives_sound_prices_or_a_message(document):
    assert holds_prices_or_is_refused(json.dumps(document))


def test_a_row_of_an_offer_file_that_is_cut_short_gives_no_price():
    header = "TermType,PricePerUnit,Unit,Instance Type,Tenancy,Operating System,CapacityStatus"
    header += ",Pre Installed S/W,Region Code"
    row = "OnDemand,0.9,Hrs,m5.large,Shared,Linux,Used"
    for rest, prices in ((",NA,us-east-1", 1), ("", 0)):
        stream = OfferStream("offers")
        stream.feed(f"{header}\n{row}{rest}".encode())
        assert len(stream.finish().rows) == prices
