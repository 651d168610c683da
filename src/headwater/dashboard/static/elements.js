// The pieces that both views are made of. Children that are strings become text nodes, never markup.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const DASH = "–";
const number = (value, digits = 0) =>
  value == null ? DASH : Number(value).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const percent = (value, digits = 1) => (value == null ? DASH : `${number(100 * value, digits)}%`);
const signed = (value) => (value > 0 ? "+" : "") + percent(value, 2);
const change = (value) => el("span", { class: value > 0 ? "good" : value < 0 ? "bad" : "soft" }, signed(value));
const utc = (time) => (time ? time.slice(0, 19).replace("T", " ") : DASH);
const plural = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
const sum = (rows, name) => rows.reduce((total, row) => total + Number(row[name]), 0);
const pill = (text, tone) => el("span", { class: `pill ${tone}` }, text);
const empty = (title, text, tone = "") => el("div", { class: `empty ${tone}` }, el("strong", {}, title), text);

function age(time, now) {
  const seconds = Math.max(0, (Date.parse(now) - Date.parse(time)) / 1000);
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

function card(title, aside, ...body) {
  const heading = el("div", { class: "row" }, el("h2", {}, title), el("div", { class: "end soft row" }, aside));
  return el("section", { class: "card", "aria-label": title }, heading, ...body);
}

function tile(label, value, detail, tone = null) {
  return el("div", { class: "card tile" }, el("span", {}, label), el("strong", { class: tone }, value), el("span", {}, detail));
}

// Buttons of which one is pressed. `choose` is called at once, and on each change.
function choices(labels, choose, first = 0) {
  const press = (at) => {
    buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === at));
    choose(at);
  };
  const buttons = labels.map((label, at) => el("button", { onclick: () => press(at) }, label));
  press(first);
  return el("div", { class: "choices" }, buttons);
}

// A column is [heading, field, {show, kind}]. A click on a heading sorts by it, with missing values last.
function table(columns, rows) {
  const body = el("tbody");
  const cell = (row, [, field, { show, kind } = {}]) =>
    el("td", { class: kind }, show ? show(row[field], row) : String(row[field] ?? DASH));
  const fill = (sorted) => body.replaceChildren(...sorted.map((row) => el("tr", {}, columns.map((each) => cell(row, each)))));
  const sort = (heading, field, kind) => {
    const was = heading.getAttribute("aria-sort");
    const sign = (was ? was === "ascending" : kind === "number") ? -1 : 1;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => (kind === "number" ? a - b : String(a).localeCompare(String(b)));
    fill(rows.toSorted(({ [field]: a }, { [field]: b }) => (a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b))));
  };
  const headings = columns.map(([label, field, { kind } = {}]) => {
    const heading = el("th", { class: kind }, el("button", { onclick: () => sort(heading, field, kind) }, label));
    return heading;
  });
  fill(rows);
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body));
}

const numeric = (show = (value) => number(value)) => ({ kind: "number", show: (value) => show(value) });
const PROSE = { kind: "prose" };

// Plotly reads tags and links in a label.
const label = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function chart(height, traces, layout = {}) {
  const node = el("div", { class: "chart", style: `height: ${height}px` });
  const axis = { gridcolor: colour("neutral"), zerolinecolor: colour("line"), automargin: true };
  const axes = ["xaxis", "yaxis", "yaxis2"].map((name) => [name, { ...axis, ...layout[name] }]);
  const look = {
    margin: { l: 8, r: 8, t: 4, b: 8 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  };
  // It is drawn once it has a place, and so a width.
  queueMicrotask(() => {
    if (!node.isConnected) return;
    if (!window.Plotly) return node.replaceChildren(empty("No chart", "The chart library did not load.", "bad"));
    Plotly.newPlot(node, traces, { ...look, ...layout, ...Object.fromEntries(axes) }, { displayModeBar: false, responsive: true });
  });
  return node;
}

function show(place, ...nodes) {
  place.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
  place.replaceChildren(...nodes.filter(Boolean));
}
