// The rows of a table, and the documents of a collection.

function grid({ columns, rows }) {
  const value = (text) => text ?? el("span", { class: "soft" }, "null");
  return table(columns.map((each, at) => [each.name, at, { kind: each.is_number ? "number" : "value", show: value }]), rows);
}

// Airflow's frame may start no download, but its parent may.
function csvLink(route, parameters, name) {
  const href = new URL(`${route}?${new URLSearchParams(parameters)}`, location.href);
  const download = () => Object.assign((isInAirflow ? parent : window).document.createElement("a"), { href, download: `${name}.csv` }).click();
  return el("button", { class: "link", onclick: download }, "All of them as CSV");
}

function rejectedRows(name, file, count) {
  const all = data.is_live ? csvLink("rejected.csv", { table: name, file }, name) : prose(`All of them are in the table \`${name}\`.`);
  const rows = (found) => [el("div", { class: "row soft" }, `${number(found.rows.length)} of ${plural(count, "row")}`, all), grid(found)];
  return [el("h3", {}, `Rejected rows of ${file}`), later(load("rejected", name, file), rows)];
}

function failingCard(entry, failing) {
  const all = data.is_live ? csvLink("failing.csv", { table: entry.name }, entry.name) : prose(`All of them: \`headwater failing ${entry.name}\``);
  const found = card("Rows that fail a check", all, grid(failing));
  found.classList.add("failing");
  return found;
}

function rowCards(entry, { sample, row_count: count, releases }) {
  if (!sample) return alone("No rows yet", "They appear once its DAG has released it.");
  const body = sample.rows.length ? grid(sample) : empty("It has no rows", "");
  const share = count == null ? null : `${number(sample.rows.length)} of ${plural(count, "row")}`;
  return [card("Sample rows", share, body), releases?.length ? changesCard(entry, releases) : null];
}

function changesCard(entry, releases) {
  const place = el("div", { class: "difference" });
  const compare = (release) => {
    const rows = (found) => (found.rows.length ? grid(found) : el("p", { class: "soft" }, "No row differs."));
    show(place, el("h3", {}, `What release ${release} changed, up to 20 rows of each kind`), later(load("difference", entry.name, release), rows));
  };
  const chooser = (release) => el("button", { class: "link", onclick: () => compare(release) }, String(release));
  compare(releases[0].release);
  const columns = [["Release", "release", { kind: "number", show: chooser }], ["At (UTC)", "committed_at", TIME], CAUSE, ...COUNTS];
  return card("Releases", "Those that changed it. Choose one for its difference", table(columns, releases), place);
}

const documentOf = ({ path, text }, isOpen = false) => el("details", { open: isOpen ? "" : null }, el("summary", {}, el("code", {}, path)), el("pre", {}, text));

function documentCards(entry, { control, roots, root_count: count }) {
  if (!control) return alone("Nothing is published yet", "Its serving DAG publishes once gold has rows.");
  const place = el("div");
  const part = (each) => [el("h3", {}, `${each.name}: ${plural(each.count, "document")}`), each.documents.map((found) => documentOf(found))];
  const open = (root) => show(place, later(load("root", entry.name, root), (found) => el("div", {}, documentOf(found.document, true), found.parts.map(part))));
  const box = el("input", { list: "roots", "aria-label": "Document", placeholder: "Its id", onchange: (event) => open(event.target.value) });
  const ids = el("datalist", { id: "roots" }, roots.map((each) => el("option", { value: each })));
  if (roots.length) open(roots[0]);
  else if (count) place.append(el("p", {}, "Their ids are personal, so none is shown."));
  return [card("Documents", [plural(count, "root"), ...(roots.length ? [box, ids] : [])], place), card("Control document", null, documentOf(control, true))];
}
