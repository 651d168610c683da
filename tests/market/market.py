"""The shipped stock-index project, without its own indices."""

import pandas as pd

from tests.workspace import Workspace


class Market(Workspace):
    def __init__(self, root):
        super().__init__(root)
        self.remove("include/indices")
        self.without("sales")

    def define(self, key, members, currency="USD", **settings):
        lines = [f"name: {key}", f"currency: {currency}", *(f"{name}: {value}" for name, value in settings.items())]
        self.write(f"include/indices/{key}.yaml", "\n".join([*lines, f"members: [{', '.join(members)}]"]))

    def drop_closes(self, closes, name="closes.csv", **other_columns):
        """From frames with a row for each date and a column for each symbol."""
        columns = {"close": closes, **other_columns}
        frame = pd.DataFrame({column: each.stack() for column, each in columns.items()}).dropna(subset="close")
        self.drop(f"prices/{name}", frame.rename_axis(["date", "symbol"]).to_csv().encode())

    def levels(self, key, column="level"):
        frame = self.frame(f"select date, {column} from gold.index_performance where index_key = '{key}' order by date")
        return frame.set_index(pd.to_datetime(frame["date"]))[column].astype(float)

    def findings(self, key):
        return self.rows(f"select kind, subject from gold.index_status where index_key = '{key}' order by 1, 2")


def load_real(market, data, name):
    folder = data / name
    for file in [*folder.glob("prices.csv"), *folder.glob("prices/*")]:
        market.drop(f"prices/{file.name}", file.read_bytes())
    for file in folder.glob("fundamentals.csv"):
        market.drop("fundamentals/snapshot.csv", file.read_bytes())
    if name == "dow":
        rows = pd.read_csv(folder / "members.csv").to_dict("records")
        members = ["{" + ", ".join(f"{k}: {v}" for k, v in row.items() if pd.notna(v)) + "}" for row in rows]
        market.define(name, members, weighting="price", base="{date: 2024-07-01, level: 39169.52}")
    elif name == "euro":
        members = sorted(file.stem for file in folder.glob("prices/*"))
        market.define(name, members, "EUR", base="{date: 2020-12-30}")
    elif name == "asia":
        market.drop("fx/ecb.csv", (folder / "fx_ecb_per_eur.csv").read_bytes())
        market.define(name, sorted(file.stem for file in folder.glob("prices/*")), weighting="price", cap=0.3)
    else:
        market.define(name, (data / "members/stoxx_usa_50.txt").read_text().split())


def as_yfinance_saves(bars, download=None):
    """From one symbol's closes, dividends and splits by date, with the defaults: adjusted, and in seven digits.

    That is by `history()`, or by `download()` of that ticker.
    """
    factors = (1 - bars.dividends / bars.close.shift()).shift(-1).fillna(1)[::-1].cumprod()[::-1]
    closes = bars.get("adj_close", bars.close * factors).astype("float32").astype(float)
    frame = pd.DataFrame({"Open": closes, "High": closes * 1.01, "Low": closes * 0.99, "Close": closes, "Volume": 1000})
    frame.index = pd.to_datetime(frame.index).rename("Date")
    if not download:
        events = {"Dividends": bars.dividends.to_numpy(), "Stock Splits": bars.stock_splits.to_numpy()}
        return frame.assign(**events).tz_localize("America/New_York").to_csv().encode()
    by_ticker = pd.concat({download: frame}, axis=1, names=["Ticker", "Price"])
    return by_ticker.swaplevel(axis=1).sort_index(axis=1).to_csv().encode()
