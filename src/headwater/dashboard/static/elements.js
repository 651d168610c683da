// The pieces that every view is made of. Children that are strings become text nodes, never markup.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

function show(place, ...nodes) {
  place.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
  place.replaceChildren(...nodes.flat().filter(Boolean));
}

const DASH = "–";
const number = (value, digits = 0) =>
  value == null ? DASH : Number(value).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
// Two decimals, or as many more as a small price needs.
const amount = (value) => (value && Math.abs(value) < 1 ? value.toLocaleString("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 4 }) : number(value, 2));
const percent = (value, digits = 1) => (value == null ? DASH : `${number(100 * value, digits)}%`);
const signed = (value) => (value > 0 ? "+" : "") + percent(value, 2);
const change = (value) => el("span", { class: value > 0 ? "good" : value < 0 ? "bad" : "soft" }, signed(value));
const utc = (time) => (time ? time.slice(0, 19).replace("T", " ") : DASH);
const plural = (count, word) => `${number(count)} ${word}${Number(count) === 1 ? "" : "s"}`;
const sum = (rows, name) => rows.reduce((total, row) => total + Number(row[name]), 0);
const pill = (text, tone) => el("span", { class: `pill ${tone}` }, text);
// A message or a description, in which backticks mark code.
const prose = (text) => el("span", {}, String(text ?? "").split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? el("code", {}, part) : part)));
const empty = (title, text, tone = "") => el("div", { class: `empty ${tone}` }, el("strong", {}, title), prose(text));
const alone = (...message) => [el("div", { class: "card" }, empty(...message))];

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

// Pairs of a name and a value, of which those with no value are left out.
function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value.length !== 0);
  return el("dl", { class: "facts" }, given.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

// Buttons of which one is pressed. `choose` is called at once, and on each change.
function choices(labels, choose, first = 0) {
  const press = (at) => {
    buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === at));
    choose(at);
  };
  const buttons = labels.map((label, at) => el("button", { onclick: () => press(at) }, label));
  press(Math.max(first, 0));
  return el("div", { class: "choices" }, buttons);
}

// A column is [heading, field, {show, kind}]. A click on a heading sorts by it, with missing values last.
// `keep` on the result filters its rows, and they stay sorted. It starts in the given `order`, and tells `onSort` of a new one.
function table(columns, rows, { order, onSort } = {}) {
  const body = el("tbody");
  let [sorted, isKept] = [rows, () => true];
  const cell = (row, [heading, field, { show, kind } = {}]) =>
    el("td", { class: kind, "data-heading": heading }, show ? show(row[field], row) : String(row[field] ?? DASH));
  const fill = () => body.replaceChildren(...sorted.filter(isKept).map((row) => el("tr", {}, columns.map((each) => cell(row, each)))));
  const sort = ({ at, sign }) => {
    const [heading, [, field, { kind } = {}]] = [headings[at], columns[at]];
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => (kind === "number" ? a - b : String(a).localeCompare(String(b)));
    sorted = rows.toSorted(({ [field]: a }, { [field]: b }) => (a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b)));
    fill();
  };
  const turn = (at, kind) => {
    const was = headings[at].getAttribute("aria-sort");
    const next = { at, sign: (was ? was === "ascending" : kind === "number") ? -1 : 1 };
    sort(next);
    onSort?.(next);
  };
  const headings = columns.map(([label, , { kind } = {}], at) => el("th", { class: kind }, el("button", { onclick: () => turn(at, kind) }, label)));
  const keep = (test) => {
    isKept = test;
    fill();
  };
  if (order) sort(order);
  else fill();
  const hasMessages = columns.some(([, , options]) => options === MESSAGE);
  const whole = el("table", { class: hasMessages ? "stacks" : null }, el("thead", {}, el("tr", {}, headings)), body);
  return Object.assign(el("div", { class: "scroll" }, whole), { keep });
}

const numeric = (show = (value) => number(value)) => ({ kind: "number", show: (value) => show(value) });
const WRAPPED = { kind: "prose" };
// On a narrow screen, a table with such a column puts each row's cells below each other.
const MESSAGE = { kind: "prose", show: (text) => message(text) };
const TIME = { show: utc };
