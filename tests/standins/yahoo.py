"""A curl_cffi session that answers yfinance from recorded replies, as Yahoo would have at a given time."""

import copy
import json
import threading
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import urlsplit

from curl_cffi import requests

PRICES = ("open", "high", "low", "close")


class Replay(requests.Session):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.now = None
        self.charts = {file.name.split("-")[1]: self.recorded(file.name) for file in folder.glob("chart-[A-Z]*")}
        self.faults = defaultdict(list)
        """By a part of the path: a status, a status and a body, or an exception for each of its next requests."""
        self.asked = []
        self.at_once = self.most_at_once = 0
        self._lock = threading.Lock()

    def recorded(self, name):
        return json.loads((self.folder / name).read_text())["body"]

    def chart(self, symbol):
        return self.charts[symbol]["chart"]["result"][0]

    def request(self, method, url, params=None, **options):
        path, params = urlsplit(url).path, dict(params or {})
        with self._lock:
            self.asked.append((path, params))
            fault = next((each.pop(0) for part, each in self.faults.items() if part in path and each), None)
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            threading.Event().wait(0.002)
            if isinstance(fault, Exception):
                raise fault
            status, body = self._fault(fault) if fault else self._answer(path, params)
        finally:
            with self._lock:
                self.at_once -= 1
        reply = requests.Response()
        reply.url, reply.status_code, reply.ok = url, status, status < 400
        reply.content = (body if isinstance(body, str) else json.dumps(body)).encode()
        return reply

    def _fault(self, status):
        if isinstance(status, tuple):
            return status
        bodies = {404: self.recorded("chart-404-delisted-SIX.json"), 429: "Edge: Too Many Requests"}
        return status, bodies.get(status, "<html>Internal Server Error</html>")

    def _answer(self, path, params):
        symbol = params.get("symbols") or path.rpartition("/")[2]
        if "/chart/" in path:
            return (200, self._chart(symbol, params)) if symbol in self.charts else self._fault(404)
        if "/quoteSummary/" in path:
            is_known = (self.folder / f"quoteSummary-{symbol}.json").exists()
            name = f"quoteSummary-{symbol if is_known else '404-ADH'}.json"
            return 200 if is_known else 404, self.recorded(name)
        if "/finance/quote" in path:
            return 200, self.recorded(
                f"quote-{symbol if (self.folder / f'quote-{symbol}.json').exists() else 'APS.AX'}.json"
            )
        if "/timeseries/" in path:
            return 200, self.recorded("fundamentalsTimeSeries-AAPL-financials-annual.json")
        return 200, "crumb"

    def _chart(self, symbol, params):
        """The sessions from period1 that have opened by now, not yet adjusted for the splits still to come."""
        body = copy.deepcopy(self.charts[symbol])
        chart, now = body["chart"]["result"][0], self.now.replace(tzinfo=UTC).timestamp()
        factor = 1
        for split in chart.get("events", {}).get("splits", {}).values():
            factor *= split["numerator"] / split["denominator"] if split["date"] > now else 1
        first = params.get("period1", 0)
        for kind, events in chart.get("events", {}).items():
            chart["events"][kind] = {key: each for key, each in events.items() if first <= each["date"] <= now}
        chart["events"] = {kind: events for kind, events in chart.get("events", {}).items() if events}
        kept = [at for at, opened in enumerate(chart.get("timestamp", ())) if first <= opened <= now]
        if not kept:
            chart.pop("timestamp", None)
            chart["indicators"] = {"quote": [{}], "adjclose": [{}]}
            return body
        chart["timestamp"] = [chart["timestamp"][at] for at in kept]
        for series in (chart["indicators"]["quote"][0], chart["indicators"]["adjclose"][0]):
            for name, values in series.items():
                series[name] = [values[at] and values[at] * (factor if name in PRICES else 1) for at in kept]
        return body

    def position(self, symbol, day):
        days = [str(datetime.fromtimestamp(each, UTC).date()) for each in self.chart(symbol)["timestamp"]]
        return days.index(day)

    def blank(self, symbol, day):
        """As Yahoo does now and then: no prices, and still a volume."""
        quote = self.chart(symbol)["indicators"]["quote"][0]
        for name in PRICES:
            quote[name][self.position(symbol, day)] = None

    def leave_out(self, symbol, first, last):
        chart, sessions = self.chart(symbol), slice(self.position(symbol, first), self.position(symbol, last) + 1)
        for series in (
            chart["timestamp"],
            *(each for [part] in chart["indicators"].values() for each in part.values()),
        ):
            del series[sessions]

    def scale(self, symbol, factor, before):
        quote, end = self.chart(symbol)["indicators"]["quote"][0], self.position(symbol, before)
        for name in PRICES:
            quote[name][:end] = [each * factor for each in quote[name][:end]]

    def add_rates(self, currency, per_eur):
        """On Microsoft's days."""
        self.charts[symbol := f"EUR{currency}=X"] = copy.deepcopy(self.charts["MSFT"])
        chart = self.chart(symbol)
        del chart["events"]
        chart["meta"]["currency"] = currency
        chart["indicators"]["quote"][0] |= {name: [per_eur] * len(chart["timestamp"]) for name in PRICES}
