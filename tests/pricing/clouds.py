"""Small price lists in the clouds' own formats, with made-up prices."""

import json
from urllib.parse import parse_qs, urlsplit

from tests.support import node

OFFER = {
    "SKU": "K", "TermType": "OnDemand", "PriceDescription": "words, and more", "Unit": "Hrs", "PricePerUnit": "0.2",
    "Location Type": "AWS Region", "Instance Type": "x1.big", "vCPU": "8", "Memory": "32 GiB", "GPU": "",
    "Tenancy": "Shared", "Operating System": "Linux", "License Model": "No License required", "CapacityStatus": "Used",
    "MarketOption": "OnDemand", "Pre Installed S/W": "NA", "Region Code": "xx-west-1",
}  # fmt: skip
DECOYS = [
    {"TermType": "Reserved"}, {"Tenancy": "Dedicated"}, {"CapacityStatus": "UnusedCapacityReservation"},
    {"Pre Installed S/W": "SQL Web"}, {"Operating System": "RHEL"}, {"MarketOption": "CapacityBlock"},
    {"Operating System": "Windows", "License Model": "Bring your own license"}, {"Location Type": "AWS Outposts"},
    {"Unit": "Quantity"},
]  # fmt: skip


def line(cells):
    return (",".join(f'"{cell}"' for cell in cells) + "\n").encode()


def offer_lines(rows):
    return b"".join(line((OFFER | row).values()) for row in rows)


def offers(price="0.2"):
    rows = [decoy | {"PricePerUnit": "9"} for decoy in DECOYS]
    rows += [{"PricePerUnit": price}, {"Operating System": "Windows", "PricePerUnit": "0.35"}]
    rows.append({"Instance Type": "g1.huge", "PricePerUnit": "30", "vCPU": "96", "Memory": "1,152 GiB", "GPU": "8"})
    return line(["FormatVersion", "v1.0"]) + line(["OfferCode", "AmazonEC2"]) + line(OFFER) + offer_lines(rows)


def spot_list():
    def size(name, linux, windows):
        columns = [{"name": "linux", "prices": {"USD": linux}}, {"name": "mswin", "prices": {"USD": windows}}]
        return {"size": name, "valueColumns": columns}

    def region(name, *sizes):
        return {"region": name, "instanceTypes": [{"sizes": list(sizes)}]}

    wanted = region(
        "xx-west-1", size("x1.big", "7.0E-2", "0.21"), size("x1.big", "1", "1"), size("g1.huge", "N/A*", "")
    )
    return json.dumps({"config": {"regions": [region("xx-east-1", size("x1.big", "5", "5")), wanted]}}).encode()


def azure_items():
    def item(price, sku="", product="", **fields):
        names = {"armSkuName": "Standard_X2", "skuName": f"X2{sku}", "productName": f"Virtual Machines X{product}"}
        dates = {"effectiveStartDate": "2021-01-01T00:00:00Z", "effectiveEndDate": None}
        return {"retailPrice": price, "armRegionName": "moon", "type": "Consumption"} | names | dates | fields

    return [
        item(9, " Low Priority"), item(9, product=" Cloud Services"), item(900, type="Reservation"), item(0),
        item(9, product=" Windows", type="DevTestConsumption"), item(9, effectiveStartDate="2019-01-01T00:00:00Z"),
        item(9, " Spot", effectiveEndDate="2022-01-01T00:00:00Z"), item(9, effectiveStartDate="2999-01-01T00:00:00Z"),
        item(0.1), item(0.19, product=" Win"), item(0.02, " Spot"), item(0.08, " Spot", " Windows"),
    ]  # fmt: skip


def answer(path):
    """What the three services answer, Azure's in two pages."""
    url = urlsplit(path)
    if url.path == "/api/retail/prices":
        query = parse_qs(url.query)
        assert query["$filter"][0].endswith("and armRegionName eq 'moon'")
        if "$skip" in query:
            return json.dumps({"Items": azure_items()[9:], "NextPageLink": None}).encode()
        link = f"http://127.0.0.1:443{url.path}?{url.query}&$skip=9"
        return json.dumps({"Items": azure_items()[:9], "NextPageLink": link}).encode()
    known = {"/spot.json": spot_list, "/offers/v1.0/aws/AmazonEC2/current/xx-west-1/index.csv": offers}
    return known[url.path]() if url.path in known else (404, {}, b"")


def typed(name, instance_type="x1.big", region="xx-west-1", *, spot=False, os="linux", labels=None, **fields):
    known = {"node.kubernetes.io/instance-type": instance_type, "topology.kubernetes.io/region": region}
    known |= {"kubernetes.io/os": os, "karpenter.sh/capacity-type": "spot" if spot else "on-demand"}
    return node(name, labels=known | (labels or {}), **fields)


def four_kinds(prefix, *place):
    kinds = {"": {}, "-windows": {"os": "windows"}, "-spot": {"spot": True}, "-both": {"os": "windows", "spot": True}}
    return [typed(prefix + suffix, *place, **kind) for suffix, kind in kinds.items()]


AWS_NODES, AZURE_NODES = four_kinds("aws"), four_kinds("azure", "Standard_X2", "moon")
AWS_PRICES, AZURE_PRICES = [0.2, 0.35, 0.07, 0.21], [0.1, 0.19, 0.02, 0.08]
