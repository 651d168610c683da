// Every table and collection of the project: what it is, and what it comes from.

const fields = new Map([...entries.values()].flatMap((entry) => entry.columns.map((column) => [column.full_name, { ...column, entry }])));
const groupOf = (entry) => (entry.is_collection ? "documents" : entry.name.split(".")[0]);
const GROUPS = ["bronze", "silver", "gold", "marts", "documents"];

function catalogView() {
  if (data.catalog.error) return alone("The project could not be read", data.catalog.error, "bad");
  const name = here.table ?? [...entries.values()].findLast((each) => units.get(each.unit)?.release && !each.is_collection)?.name ?? [...entries.keys()][0];
  const missing = alone(`The catalog has no ${name ?? "tables"}`, "A table is left out while its DAG is broken. Operations says which are.");
  return [el("div", { class: "catalog" }, tableList(name), el("div", { class: "stack" }, entries.has(name) ? entryCards(entries.get(name)) : missing))];
}

function tableList(chosen) {
  const list = el("div", { class: "names" });
  const byName = [...entries.values()].sort((a, b) => a.name.localeCompare(b.name));
  const search = (text) => {
    remember({ search: text });
    const wanted = text.trim().toLowerCase();
    const has = (...texts) => wanted.split(/\s+/).every((word) => texts.join(" ").toLowerCase().includes(word));
    const isExact = (...names) => names.some((each) => each.toLowerCase() === wanted);
    const match = (entry) => {
      const isNamed = isExact(entry.name, entry.name.split(".").at(-1));
      const isOwn = has(entry.name, entry.description, entry.owner, ...entry.tags);
      const exact = isNamed ? [] : entry.columns.filter((each) => isExact(each.name, each.full_name));
      const columns = exact.length || isOwn ? exact : entry.columns.filter((each) => has(each.full_name, each.description));
      const group = isNamed ? "this name" : exact.length ? "this column" : groupOf(entry);
      return isOwn || columns.length ? [{ entry, columns, group }] : [];
    };
    const item = ({ entry, columns }) => {
      const open = () => go({ table: entry.name, column: columns.length === 1 ? columns[0].full_name : null });
      const names = el("small", { class: "soft" }, columns.map((each) => each.name).join(", "));
      return el("button", { onclick: open, "aria-current": String(entry.name === chosen) }, entry.name, names);
    };
    const matches = Map.groupBy(byName.flatMap(match), (each) => each.group);
    const groups = ["this name", "this column", ...GROUPS].filter((group) => matches.has(group));
    const found = groups.flatMap((group) => [el("div", { class: "layer-name" }, group), ...matches.get(group).map(item)]);
    show(list, found.length ? found : empty("Nothing matches", "Try a table, a column, an owner or a tag."));
  };
  search(here.search ?? "");
  queueMicrotask(() => (list.scrollTop = (list.querySelector("[aria-current=true]")?.offsetTop ?? 0) - list.clientHeight / 2));
  const box = el("input", { type: "search", placeholder: "Search", "aria-label": "Search", value: here.search, oninput: (event) => search(event.target.value) });
  return el("nav", { class: "card", "aria-label": "Tables" }, box, list);
}

function entryCards(entry) {
  const unit = units.get(entry.unit);
  const piece = load(entry.is_collection ? "collection" : "table", entry.name);
  const about = facts([
    ["Key", el("code", {}, entry.key.join(", "))],
    ["Owner", entry.owner],
    ["Tags", entry.tags.join(", ")],
    ["File", el("code", {}, entry.path)],
    ["DAG", dagLink(entry.unit)],
  ]);
  const [failing, lineage] = [el("div", { class: "stack" }), el("div", { class: "stack" })];
  piece.then((found) => found.failing?.rows.length && show(failing, failingCard(entry, found.failing)));
  const showLineage = (column) => {
    remember({ column });
    show(lineage, lineageCard(entry, fields.get(column)?.entry === entry ? fields.get(column) : null, showLineage));
  };
  showLineage(here.column);
  const followColumn = (column) => {
    showLineage(column);
    lineage.scrollIntoView({ block: "nearest" });
  };
  return [
    card(entry.name, unit && [pill(unit.state, toneOf(unit.state)), releaseOf(unit)], el("p", {}, prose(entry.description)), about),
    upstreamWarning(entry.unit, { withOwn: true }),
    failing,
    lineage,
    columnsCard(entry, followColumn),
    entry.checks.length ? rulesCard(entry) : null,
    entry.sql ? sqlCard(entry, piece) : null,
    later(piece, (found) => (entry.is_collection ? documentCards(entry, found) : rowCards(entry, found))),
  ];
}

function lineageCard(entry, column, showLineage) {
  const tableNode = (name) => el("button", { class: `unit ${groupOf(entries.get(name) ?? { name })}`, onclick: () => go({ table: name, column: null }) }, el("b", {}, name));
  const columnNode = (name) => {
    const { entry: own, name: short } = fields.get(name) ?? { entry: { name }, name };
    const open = () => go({ table: own.name, column: name });
    return el("button", { class: `unit ${groupOf(own)}`, onclick: open }, el("span", { class: "soft" }, own.name), el("b", {}, short));
  };
  const sources = column ? new Map([...fields].map(([name, each]) => [name, each.sources])) : new Map([...entries].map(([name, each]) => [name, each.inputs]));
  const place = el("div", { class: "graph" });
  const drawGraph = (at) => {
    remember({ isWhole: at === 1 });
    show(place, lineageAround(column?.full_name ?? entry.name, sources, column ? columnNode : tableNode, at ? Infinity : 1));
  };
  const back = column && el("button", { class: "link", onclick: () => showLineage(null) }, "Of the table");
  const deciding = column && entry.row_sources.length > 0 && el("p", { class: "soft" }, `Its rows are decided by ${entry.row_sources.join(", ")}.`);
  return card(column ? `Lineage of ${column.name}` : "Lineage", [back, choices(["One step", "All"], drawGraph, Number(here.isWhole ?? false))], place, deciding);
}

function columnsCard(entry, follow) {
  const name = (text, column) => el("button", { class: "link", onclick: () => follow(column.full_name) }, text);
  const columns = [["Name", "name", { show: name }], ["Type", "type"], ["Description", "description", MESSAGE]];
  const body = entry.columns.length ? table(columns, entry.columns) : whyNoColumns(entry);
  return card(entry.is_collection ? "Fields" : "Columns", "Choose one for its lineage", el("div", { class: "tall" }, body));
}

// Sound SQL has no columns either, if those of an input are not known.
function whyNoColumns(entry) {
  const broken = [...units.values()].find((each) => each.state === "broken");
  const unknown = entry.inputs.filter((name) => !entries.get(name)?.columns.length);
  if (!unknown.length) return empty("Its SQL has a mistake", "`headwater check` says where.", "bad");
  const cause = broken ? `while ${broken.unit} has a mistake` : `while those of ${unknown[0]} are not`;
  return empty(`Its columns are not known ${cause}`, "`headwater check` says where the mistake is.");
}

function rulesCard(entry) {
  const outcomes = (data.operations.checks ?? []).filter((each) => each.table_name === entry.name);
  const last = outcomes.map((each) => pill(`${each.check_name}: ${each.outcome}`, toneOf(each.outcome)));
  const rules = el("ul", {}, entry.checks.map((each) => el("li", {}, each)));
  return card("Checks", entry.sql ? null : "A row that breaks one is quarantined", rules, el("div", { class: "row outcomes" }, last));
}

// As it is, and as it was released if it has been edited since. The other cards show what its header says.
function sqlCard(entry, piece) {
  const selectOf = (file) => file.replace(/^\s*\/\*[^]*?\*\/\s*/, "");
  const [text, versions] = [el("pre", {}, selectOf(entry.sql)), el("span")];
  piece.then(({ released_sql: released, release }) => {
    if (!released || selectOf(released) === selectOf(entry.sql)) return;
    show(versions, choices([`As in release ${release}`, "As edited since"], (at) => (text.textContent = selectOf(at ? entry.sql : released))));
  });
  return card("SQL", versions, text);
}
