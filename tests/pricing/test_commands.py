import json

import pytest

from tests.support import node

OVERRIDE = "bursar.dev/cost-override"


def overrides(kube):
    return {n["metadata"]["name"]: n["metadata"].get("annotations", {}).get(OVERRIDE) for n in kube.list("nodes")}


def test_check_prints_the_good_rows_names_the_bad_and_exits_1(bursar, tmp_path):
    text = "Preise;\r\nInstance Type;Price\r\nm5.large;0,096 €\r\nc5.large;ask\r\n"
    (tmp_path / "p.csv").write_bytes(text.encode("utf-16"))
    result = bursar("prices", "check", tmp_path / "p.csv", "-o", "json", status=1)
    assert json.loads(result.stdout) == [{"line": 3, "instanceType": "m5.large", "price": 0.096, "per": "node"}]
    assert "p.csv, line 4: 'ask' is not a price" in result.stderr


def test_check_reads_standard_input_and_keeps_control_characters_from_the_terminal(bursar):
    title = "Prices" * 20  # With a larger share of control characters, it would be refused as no text.
    result = bursar("prices", "check", "-", stdin=f"{title}\ntype,zone,price\nm5.large,\x1b[2J,$70.08 monthly\n")
    assert result.stdout.split()[-2:] == ["0.096", "node"]
    assert "\\x1b[2J" in result.stdout


def test_set_then_list(kube, bursar):
    kube.create(node("a"), node("b", price="cheap"), node("c"))
    bursar("prices", "set", "a", "73/month")
    listed = json.loads(bursar("prices", "list", "-o", "json").stdout)
    assert [(each["name"], each["price"], each["source"]) for each in listed] == [
        ("a", 0.1, OVERRIDE),
        ("b", None, OVERRIDE),
        ("c", None, None),
    ]
    lines = bursar("prices", "list").stdout.splitlines()
    assert [line.split()[1] for line in lines[1:]] == ["0.1", "<invalid>", "<none>"]
    assert '"nope" not found' in bursar("prices", "set", "nope", "1", status=1).stderr


@pytest.mark.parametrize(("price", "cause"), [("-1", "is negative"), ("nan", "is not a price")])
def test_set_refuses_what_is_no_price(bursar, price, cause):
    assert cause in bursar("prices", "set", "a", price, status=2).stderr


def test_randomize_overwrites_no_price_without_force(kube, bursar):
    trial = {"0.05", "0.1", "0.2", "0.4", "0.8", "1.6"}
    kube.create(node("a"), node("b", price=7), node("c", annotations={"hightower.com/cost": "7"}))
    bursar("prices", "randomize")
    found = overrides(kube)
    assert (found["a"] in trial, found["b"], found["c"]) == (True, "7", None)
    bursar("prices", "randomize", "--force")
    assert set(overrides(kube).values()) <= trial
