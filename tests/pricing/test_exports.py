"""`bursar prices commitments`."""

import json
from pathlib import Path

import pytest
import yaml

from bursar._engine.profile import Profile
from tests.pricing.invoice import TYPE, ZONE

SAMPLE = Path(__file__).parent / "samples/reserved-instances.json"
REGIONAL, ZONAL = json.loads(SAMPLE.read_text())["ReservedInstances"]
REGION, OS = "topology.kubernetes.io/region", "kubernetes.io/os"
PLAN = {
    "savingsPlanId": "p1",
    "savingsPlanType": "Compute",
    "commitment": "8.00000000",
    "state": "active",
    "end": "2090-01-01T00:00:00.000Z",
}


def rate(kind, price, system="Linux/UNIX", region="eu-west-1"):
    known = {"instanceType": kind, "productDescription": system, "region": region, "tenancy": "shared"}
    return {"rate": str(price), "unit": "Hrs", "properties": [{"name": k, "value": v} for k, v in known.items()]}


@pytest.fixture
def run(tmp_path, bursar):
    (tmp_path / "prices.csv").write_text("type,price\nm5.xlarge,0.2\ng5.xlarge,1\n")

    def convert(*documents, flags=("--share", "50%", "--region", "eu-west-1"), status=0):
        paths = [tmp_path / f"{at}.json" for at in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
        result = bursar("prices", "commitments", *paths, "--prices", tmp_path / "prices.csv", *flags, status=status)
        spec = yaml.safe_load(result.stdout)["spec"] if result.stdout else {"pricing": {}}
        pools = Profile(spec).spec.pricing.commitments
        return [(each.node_selector, each.per_hour, each.discount_percent) for each in pools], result

    return convert


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reservations_become_this_clusters_share_and_count_once(run, encoding):
    pools, result = run(*[SAMPLE.read_text().encode(encoding)] * 2)
    assert pools == [
        ({TYPE: "m5.*", REGION: "eu-west-1", OS: "linux"}, 0.6, 40),
        ({TYPE: "g5.xlarge", ZONE: "eu-west-1b", OS: "linux"}, 0.5, 50),
    ]
    assert "end: '2090-03-01T10:00:00Z'" in result.stdout


@pytest.mark.parametrize(
    ("changes", "covered"),
    [({"ProductDescription": "Windows"}, "m5.xlarge"), ({"InstanceType": "g5.xlarge"}, "g5.xlarge")],
)
def test_some_regional_reservations_cover_one_size(run, changes, covered):
    assert run([REGIONAL | changes])[0][0][0][TYPE] == covered


@pytest.mark.parametrize("spelling", ["COMPUTE", " compute "])
def test_a_plans_type_is_read_in_any_case(run, spelling):
    pools, _ = run([PLAN | {"savingsPlanType": spelling}], flags=("--share", "50%", "--discount", "30%"))
    assert pools == [({}, 4, 30)]


def test_plans_take_their_discount_from_their_rates_or_the_flag(run):
    family = PLAN | {"savingsPlanId": "p2", "savingsPlanType": "EC2Instance", "ec2InstanceFamily": "c6g"}
    plans = {"savingsPlans": [PLAN, family | {"region": "eu-west-1"}]}
    decoys = [rate("m5.xlarge", 0.01, "Windows"), rate("m5.xlarge", 0.01, region="us-east-1")]
    rates = {"savingsPlanId": "p1", "searchResults": [rate("m5.xlarge", 0.15), *decoys]}
    pools, _ = run(plans, rates, flags=("--share", "25", "--region", "eu-west-1", "--discount", "37,5 %"))
    assert pools == [({}, 2, 25), ({TYPE: "c6g.*", REGION: "eu-west-1"}, 2, 37.5)]


@pytest.mark.parametrize(
    ("document", "status", "words"),
    [
        ([REGIONAL | {"State": "retired"}], 0, ""),
        ([REGIONAL | {"End": "2001-01-01T00:00:00Z"}], 0, ""),
        ([REGIONAL | {"State": "queued"}], 0, "it is queued"),
        ([REGIONAL | {"ProductDescription": "Red Hat Enterprise Linux"}], 0, "not for plain Linux"),
        ([REGIONAL | {"InstanceTenancy": "dedicated"}], 0, "dedicated"),
        ([REGIONAL | {"AvailabilityZone": "us-east-1a"}], 0, "it is for us-east-1"),
        ([PLAN | {"savingsPlanType": "SageMaker"}], 0, "covers no EC2 instance"),
        ([REGIONAL | {"State": "activ"}], 1, "not 'activ'"),
        ([REGIONAL | {"Scope": "Availability Zone"}], 1, "needs its AvailabilityZone"),
        ([PLAN | {"savingsPlanType": "EC2Instance"}], 1, "needs its ec2InstanceFamily"),
        ([PLAN], 1, "give its rates and --prices, or --discount"),
        ([PLAN | {"commitment": "NaN"}], 1, "entry 1: commitment"),
        ([REGIONAL | {"Duration": 0}], 1, "entry 1: Duration"),
        ([REGIONAL | {"InstanceType": "x9.large"}], 1, "needs a list price"),
        ([REGIONAL | {"FixedPrice": 9000}], 1, "are the list prices by the hour"),
        ({"savingsPlans": [], "nextToken": "more"}, 1, "lacks some plans"),
    ],
)
def test_entry_that_is_left_out_stops_no_other(run, document, status, words):
    pools, result = run(document, [ZONAL], status=status)
    assert (len(pools), words in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("document", "share", "status", "words"),
    [
        (b"Savings Plan ID,Commitment\np1,8\n", "5%", 1, "--output json"),
        (b"", "5%", 1, "is empty"),
        ({"ReservedInstances": []}, "5%", 1, "no commitment that is in force"),
        ([ZONAL], "0.4", 2, "write 40% or 0.4%"),
        ([ZONAL], "140%", 2, "at most 100%"),
    ],
)
def test_bad_input_prints_no_patch(run, document, share, status, words):
    _, result = run(document, flags=("--share", share), status=status)
    assert (result.stdout, words in result.stderr) == ("", True), result.stderr
