"""A cloud's invoice for one hour, in exact fractions. It shares nothing with bursar, so that it can check bursar."""

from fractions import Fraction

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
STAGES = ("zonal", "family", "plan")


def commitment(name, per_hour, discount, selector=None, **more):
    return {"name": name, "perHour": per_hour, "discountPercent": discount, "nodeSelector": selector or {}, **more}


def random_commitments(chance, kinds, zones):
    """In no order. Each name starts with its stage."""
    made = []
    for number in range(chance.randint(1, 5)):
        stage, kind = chance.choice(STAGES), chance.choice(kinds)
        selectors = {"zonal": {TYPE: kind, ZONE: chance.choice(zones)}, "family": {TYPE: kind.split(".")[0] + ".*"}}
        made.append(commitment(f"{stage}-{number}", chance.randint(1, 80) / 100, chance.randint(10, 60)))
        made[-1]["nodeSelector"] = selectors.get(stage, {})
        made[-1]["end"] = chance.choice(["2001-01-01", "2090-01-01", "2090-01-01"])
    return made


def invoice(machines, commitments, today):
    """Takes each machine's labels and list price. Each commitment is spent, at its own rates, one machine at a time."""
    unpaid = [Fraction(price) for _, price in machines]
    total = Fraction(0)
    for stage in STAGES:
        for each in commitments:
            if not each["name"].startswith(stage) or each.get("end", "9999") <= today:
                continue
            money = Fraction(each["perHour"])
            rate = 1 - Fraction(each["discountPercent"]) / 100
            total += money
            for at, (labels, _) in enumerate(machines):
                if _applies(each["nodeSelector"], labels):
                    spent = min(money, unpaid[at] * rate)
                    money -= spent
                    unpaid[at] -= spent / rate
    return float(total + sum(unpaid))


def _applies(selector, labels):
    return labels.get("karpenter.sh/capacity-type") != "spot" and all(
        labels[key].startswith(value[:-1]) if value.endswith("*") else labels[key] == value
        for key, value in selector.items()
    )
