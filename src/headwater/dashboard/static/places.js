// Where the reader is, the links that lead elsewhere, and what the page asks its server for.

const data = JSON.parse(document.getElementById("data").textContent);
const entries = new Map((data.catalog.entries ?? []).map((entry) => [entry.name, entry]));
const units = new Map((data.operations.units ?? []).map((unit) => [unit.unit, unit]));
const asked = new URLSearchParams(location.search);
const isInAirflow = data.is_live && parent !== window;

function placeAskedFor() {
  const built = [...entries.values()].find((each) => each.unit === asked.get("dag") && each.sql && each.name.split(".")[1] === asked.get("task"));
  const table = asked.get("table") ?? built?.name;
  if (table) return { view: "Catalog", table };
  return { view: "Operations", dag: units.has(asked.get("dag")) ? asked.get("dag") : null };
}

// Airflow makes its frame anew on a refresh, so the address cannot keep this. A link to a table leads there each time.
const MEMORY = `headwater ${location.pathname}${location.search}`;
const isByLink = asked.has("table") && performance.getEntriesByType("navigation")[0]?.type !== "reload";
const here = (!isByLink && JSON.parse(sessionStorage.getItem(MEMORY))) || placeAskedFor();
// A DAG's tab always opens on that DAG, since its releases are the ones that its trigger form takes.
if (units.has(asked.get("dag"))) here.dag = asked.get("dag");

function remember(change) {
  sessionStorage.setItem(MEMORY, JSON.stringify(Object.assign(here, change)));
  history.replaceState(here, "");
}

// Each place is an entry in the browser's history, so that Back returns to the one before.
function go(change) {
  remember({});
  history.pushState(here, "");
  remember(change);
  draw();
  scrollTo(0, 0);
  // What had the keyboard's focus has been replaced.
  const chosen = document.querySelector("nav [aria-current=true]") ?? document.querySelector("header [aria-pressed=true]");
  chosen.focus({ preventScroll: true });
}

addEventListener("popstate", ({ state }) => {
  if (!state) return;
  Object.keys(here).forEach((name) => delete here[name]);
  remember(state);
  draw();
});

const link = (text, change) => el("button", { class: "link", onclick: () => go(change) }, text);
const dagLink = (dag) => (units.has(dag) ? link(dag, { view: "Operations", dag }) : dag);
const tableLink = (table) => (entries.has(table) ? link(table, { view: "Catalog", table, column: null }) : table);

// Where it gives the command for a table's failing rows, the page has a link.
const message = (text) => String(text).split(/headwater failing (\S+)$/m).map((part, at) => (at % 2 ? tableLink(part) : prose(part)));

// Airflow's frame may not lead its parent anywhere, but it can tell the parent's router.
function airflowLink(text, ...path) {
  if (!data.is_live) return null;
  const href = `${data.airflow_path}/${path.map(encodeURIComponent).join("/")}`;
  const follow = (event) => {
    if (!isInAirflow) return;
    event.preventDefault();
    parent.history.pushState(null, "", href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  };
  return el("a", { class: "link", href, onclick: follow }, text);
}

function runLink(text, { unit, run_id: run }, ...more) {
  return run.startsWith("cli__") ? null : airflowLink(text, "dags", unit, "runs", run, ...more);
}

async function load(kind, name, part = "") {
  if (!data.is_live) return data.saved[`${kind} ${name} ${part}`.trimEnd()] ?? { note: "A report does not hold this. The dashboard in Airflow shows it." };
  try {
    const answer = await fetch(`contents?${new URLSearchParams({ kind, name, part })}`);
    const piece = await answer.json();
    return answer.ok || piece.error ? piece : { error: "Your login has expired. Load Airflow's page again." };
  } catch {
    return { error: "Airflow did not answer. Try Refresh." };
  }
}

// Stands in for what `render` makes of a piece, until that has come.
function later(piece, render) {
  const place = el("div", { class: "stack" }, el("p", { class: "soft" }, "Loading…"));
  piece.then((found) => {
    if (found.error) show(place, alone("This cannot be shown", found.error, "bad"));
    else show(place, found.note ? el("p", { class: "soft" }, found.note) : render(found));
  });
  return place;
}
