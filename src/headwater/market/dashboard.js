// What an app would show of the served documents.

const PERIODS = { Day: "change_1d", Week: "change_5d", "Year to date": "change_ytd" };

function view(market) {
  const body = el("div", { style: "display: contents" });
  const sheets = market.indices.map((each) => each.factsheet);
  const isShared = (name) => sheets.filter((each) => each.name === name).length > 1;
  const names = sheets.map((each) => (isShared(each.name) ? `${each.name} (${each.index_key})` : each.name));
  const leftOut = market.left_out_count ? `, and ${market.left_out_count} more that are not shown` : "";
  const source = el("span", { class: "end soft" }, `Publication ${market.control.publish_id}${leftOut}`);
  const choose = (at) => {
    remember({ index: names[at] });
    show(body, indexCards(market.indices[at]));
  };
  const unknown = data.operations.error ? alone("Whether this is up to date is not known", data.operations.error, "bad") : [];
  return [...unknown, upstreamWarning(market.unit, { withOwn: true }), el("div", { class: "row" }, choices(names, choose, names.indexOf(here.index)), source), body];
}

function indexCards({ factsheet: index, series, sectors, constituents }) {
  const tiles = el(
    "div",
    { class: "tiles" },
    tile(`Level, ${index.currency}`, amount(index.level), `as of ${index.as_of}`),
    tile("Day", change(index.daily_return), plural(index.member_count, "member")),
    tile("Year to date", change(index.return_ytd), `${signed(index.return_since_start)} since ${index.first_date}`),
    tile("Volatility", percent(index.volatility_30d), "30 days, annualised"),
    tile("Drawdown", percent(index.drawdown), `worst ${percent(index.max_drawdown)}`),
    tile("Forward P/E", number(index.forward_pe, 1), `dividend yield ${percent(index.dividend_yield, 2)}`),
    index.benchmark ? tile("Tracking error", percent(index.tracking_error), `${number(index.benchmark_gap, 2)} points from ${index.benchmark}`) : null,
  );
  return [...noticeCards(index), tiles, el("div", { class: "pair" }, levelCard(series), sectorCard(sectors)), screenerCard(constituents)];
}

function noticeCards(index) {
  const current = (index.notices ?? []).filter((each) => each.effect !== "past");
  const notices = index.held_because ? [{ effect: "held", finding: index.held_because }, ...current] : current;
  if (!notices.length) return [];
  const columns = [
    ["It is", "effect", { show: (effect) => pill(effect, "warn") }],
    ["Because", "finding", MESSAGE],
  ];
  return [card(`As of ${index.as_of}`, null, table(columns, notices))];
}

function levelCard(series) {
  const line = (name, field, tone, more) => ({ type: "scatter", name, x: series.date, y: series[field], line: { color: colour(tone), width: 1.5 }, yhoverformat: ",.6~r", ...more });
  const traces = [
    line("Level", "level", "accent"),
    line("With dividends", "gross_level", "soft", { opacity: 0.6 }),
    line("Drawdown", "drawdown", "bad", { yaxis: "y2", fill: "tozeroy", yhoverformat: ".1%", line: { color: colour("bad"), width: 0.8 } }),
  ];
  const layout = {
    hovermode: "x unified",
    hoversubplots: "axis",
    xaxis: { ...dayAxis(series.date), anchor: "y2", showgrid: false },
    yaxis: { domain: [0.3, 1] },
    yaxis2: { domain: [0, 0.24], tickformat: ".2~%", range: [1.05 * Math.min(-0.01, ...series.drawdown), 0], nticks: 4 },
  };
  return card("Level and drawdown", "Drag to zoom", chart(340, traces, layout));
}

function sectorCard(all) {
  const sectors = all.filter((each) => each.weight > 0);
  if (!sectors.length) return card("Sectors", null, empty("No sector has a weight", ""));
  const place = el("div");
  const draw = (field) => {
    const reach = Math.max(...sectors.map((each) => Math.abs(each[field] ?? 0)), 1e-9);
    const tiles = {
      type: "treemap",
      ids: sectors.map((_, at) => `sector ${at}`),
      labels: sectors.map((each) => label(each.sector).replaceAll(" ", "<br>")),
      parents: sectors.map(() => ""),
      values: sectors.map((each) => each.weight),
      text: sectors.map((each) => signed(each[field])),
      textinfo: "label+text",
      textposition: "middle center",
      textfont: { size: 13, color: colour("ink") },
      hovertemplate: "%{label}<br>weight %{value:.1%}, change %{text}<extra></extra>",
      tiling: { pad: 0 },
      pathbar: { visible: false },
      marker: {
        colors: sectors.map((each) => each[field] ?? 0),
        cmin: -reach,
        cmax: reach,
        colorscale: [[0, colour("fall")], [0.5, colour("neutral")], [1, colour("rise")]],
        pad: { t: 0, l: 0, r: 0, b: 0 },
        line: { color: colour("card"), width: 2 },
      },
    };
    show(place, chart(332, [tiles], { margin: { l: 0, r: 0, t: 0, b: 0 } }));
  };
  return card("Sectors by weight", choices(Object.keys(PERIODS), (at) => draw(Object.values(PERIODS)[at])), place);
}

function screenerCard(constituents) {
  const score = numeric((value) => number(value, 2));
  const columns = [
    ["Symbol", "symbol"],
    ["Name", "name", WRAPPED],
    ["Sector", "sector", WRAPPED],
    ["Weight", "weight", numeric(percent)],
    ["Close", "close", { kind: "number", show: (close, member) => `${amount(close)} ${member.currency ?? ""}` }],
    ["Day", "change_1d", numeric(change)],
    ["YTD", "change_ytd", numeric(change)],
    ["P/E", "forward_pe", numeric((value) => number(value, 1))],
    ["Yield", "dividend_yield", numeric(percent)],
    ["Value", "value_score", score],
    ["Momentum", "momentum_score", score],
    ["Quality", "quality_score", score],
    ["Composite", "composite_score", score],
  ];
  const members = constituents.toSorted((a, b) => b.weight - a.weight);
  const listing = table(columns, members, { order: here.screenerOrder, onSort: (order) => remember({ screenerOrder: order }) });
  const none = empty("No member matches", "Try a symbol, a name, a sector or a country.");
  const place = el("div", { class: "tall dense" });
  const filter = (text) => {
    remember({ screenerFilter: text });
    const matches = (each) => [each.symbol, each.name, each.sector, each.country].join(" ").toLowerCase().includes(text.toLowerCase());
    listing.keep(matches);
    show(place, members.some(matches) ? listing : none);
  };
  filter(here.screenerFilter ?? "");
  return card("Screener", el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: here.screenerFilter, oninput: (event) => filter(event.target.value) }), place);
}
