"""Operations on an asset's budget, limits and units."""

from wheeltap_proto.training import Tuning
from wheeltap_server.api.backtests import Budgets, EventBacktest, Lead
from wheeltap_server.api.operations import (
    AssetName,
    AssetRevision,
    Command,
    Force,
    Query,
    Shadow,
    Span,
)
from wheeltap_server.api.views import JobView


class BacktestModel(Query[EventBacktest], frozen=True):
    """Compare budgets on the rows that an asset's agent keeps, and on its confirmed faults."""

    asset: AssetName
    span: Span = Span()
    budgets: Budgets = ()
    lead: Lead = None


class TuneModel(Command[JobView], frozen=True):
    """Change an asset's budget, limits or units, in its settings and in its model."""

    asset: AssetName
    tuning: Tuning = Tuning()
    shadow: Shadow = False
    force: Force = False
    revision: AssetRevision = None
