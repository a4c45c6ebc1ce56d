"""An asset's model on the rows that its agent keeps, at several budgets."""

from starlette.responses import Response

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.tuning import BacktestModel
from wheeltap_server.console.fields import read_fields
from wheeltap_server.console.visit import Visit, page


@page
async def backtest_page(visit: Visit) -> Response:
    asset = await visit.ask(ops.GetAsset(visit.request.path_params["asset"]))
    asked = visit.request.query_params
    budgets = [("budgets", text) for text in asked.get("budgets", "").split(",")]
    others = [(name, asked.get(name)) for name in ("span.start", "span.end", "lead")]
    found = trouble = None
    try:
        query = read_fields([("asset", asset.name), *budgets, *others], BacktestModel, visit.zone)
        if "x-refresh" not in visit.request.headers:  # every few seconds, and only for the frame
            found = await visit.ask(query)
    except WheeltapError as error:
        trouble = str(error)
    return visit.show("backtest", asset=asset, asked=asked, found=found, trouble=trouble)
