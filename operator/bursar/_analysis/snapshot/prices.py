"""The price sources that a snapshot carries, so that it prices the types that can be bought as the cluster did."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import ConfigDict, Field, ValidationError

from bursar._api.base import Model
from bursar._api.pricing import RatesSource
from bursar._cluster.node import Node
from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._pricing.lookup import row_for
from bursar._pricing.price_list import Source
from bursar._pricing.table import ANNOTATION, PriceRow, Shape, Table

_OF_SINGLE_NODES = ("node", "providerID", ANNOTATION)


class _Carried(Model):
    model_config = ConfigDict(extra="ignore")  # A later release may add fields.


class _Row(_Carried):
    match: dict[str, str]
    price: Annotated[float, Field(ge=0)]
    per: str = "node"
    is_lowest: bool = False


class _Table(_Carried):
    rows: tuple[_Row, ...] = ()
    sizes: dict[str, Shape] = Field(default_factory=dict)
    rates: RatesSource | None = None
    spot_labels: dict[str, str] = Field(default_factory=dict)
    needs_gpu_row: bool = False


class _Source(_Carried):
    name: str
    tables: tuple[_Table, ...] = ()
    keeps: str | None = None


def dump_sources(sources: Sequence[Source], nodes: Sequence[Node]) -> list[Json]:
    """It holds no URL, and no name of a ConfigMap or a file."""
    return [
        {"name": source.name, "keeps": source.keeps, "tables": [_dump_table(table, nodes) for table in source.tables]}
        for source in sources
    ]


def load_sources(raws: object) -> list[Source]:
    if not isinstance(raws, list):
        raise BursarError("it is not a list")
    try:
        sources = [_Source.model_validate(raw) for raw in raws]
    except ValidationError as error:
        first = error.errors()[0]
        raise BursarError(f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from error
    return [Source(each.name, list(map(_load_table, each.tables)), each.keeps) for each in sources]


def _dump_table(table: Table, nodes: Sequence[Node]) -> Json:
    return {
        "rows": list(map(_dump_row, _rows(table, nodes))),
        "sizes": {name: shape._asdict() for name, shape in table.shapes.items()},
        "rates": table.rates and table.rates.model_dump(by_alias=True, exclude_unset=True),
        "spotLabels": table.spot_labels,
        "needsGpuRow": table.needs_gpu_row,
    }


def _dump_row(row: PriceRow) -> Json:
    return {"match": row.match, "price": row.price, "per": row.per} | ({"isLowest": True} if row.is_lowest else {})


def _rows(table: Table, nodes: Sequence[Node]) -> Iterator[PriceRow]:
    """A row for single nodes may be about another cluster, or quote an annotation. Only its effect here is kept."""
    for node in nodes:
        if (row := row_for(table, node)) and _is_of_single_nodes(row):
            yield PriceRow(row.line, {"node": node.name}, row.price)
    for row in sorted((*table.nodes.rows(), *table.gpus.rows()), key=lambda row: row.line):
        if not _is_of_single_nodes(row):
            yield row


def _is_of_single_nodes(row: PriceRow) -> bool:
    return any(key.startswith(_OF_SINGLE_NODES) for key in row.match)


def _load_table(carried: _Table) -> Table:
    table = Table(
        "snapshot",
        rates=carried.rates,
        shapes=carried.sizes,
        spot_labels=carried.spot_labels,
        needs_gpu_row=carried.needs_gpu_row,
    )
    for line, row in enumerate(carried.rows, 1):
        table.add(PriceRow(line, row.match, row.price, row.per, row.is_lowest))
    return table
