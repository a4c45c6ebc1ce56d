"""Printing a backtest against a failure log."""

from wheeltap_edge.cli.printing import say, show_table
from wheeltap_server.api.backtests import EventBacktest

_EVENTS_SHOWN = 50


def show_budgets(found: EventBacktest) -> None:
    if found.events:
        say("When each budget first warned of each event:")
        leads = zip(*(result.told_leads for result in found.results), strict=True)
        rows = [
            (f"{event.start:%F %R}", *told, event.title)
            for event, told in zip(found.events[:_EVENTS_SHOWN], leads, strict=False)
        ]
        show_table([("start (UTC)", *(result.label for result in found.results), ""), *rows])
        if more := len(found.events[_EVENTS_SHOWN:]):
            say(f"  and {more:,} more")
    say("Against the failure log:" if found.events else "By budget:")
    cells = [result.as_text() for result in found.results]
    show_table([[*cells[0]], *([*row.values()] for row in cells)])
    for note in found.notes:
        say(f"  - {note}")
