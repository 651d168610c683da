// Is the data fresh and right, and if not, why?

const TONES = { fresh: "good", passed: "good", accepted: "good", building: "link", stale: "link", waiting: "soft", failed: "bad", broken: "bad" };
const toneOf = (state) => TONES[state] ?? "warn";
const STATE = { show: (state) => pill(state, toneOf(state)) };
const DAG = { show: (dag) => dagLink(dag) };
const LAYERS = { bronze: "Sources", silver: "Silver", gold: "Gold", serving: "Serving" };

function operationsView() {
  const { operations } = data;
  if (operations.error) return alone("The pipeline's state could not be read", operations.error, "bad");
  if (units.has(here.dag)) return dagView(units.get(here.dag));
  return [
    operationsTiles(operations),
    reasonsCard("Needs attention", operations.units.filter((each) => each.needs_attention)),
    card("Lineage", "Choose a DAG for its releases and trends", dagLineage(operations.units)),
    reasonsCard("Reasons and notices", operations.units.filter((each) => !each.needs_attention)),
    el("div", { class: "pair" }, ratesCard(operations), checksCard(operations.checks)),
    costsCard(operations.costs),
    quarantineCard(operations.quarantine),
    publicationsCard(operations.publications),
    failuresCard(operations.failures),
  ];
}

function headline(all) {
  const inState = (...states) => all.filter((each) => states.includes(each.state)).length;
  const troubled = all.filter((each) => each.needs_attention).length;
  if (troubled) return [`${troubled} to look at`, inState("failed", "broken") ? "bad" : "warn"];
  if (inState("stale", "building")) return ["Catching up", "link"];
  return inState("fresh") ? ["Healthy", "good"] : ["Not started", "soft"];
}

function operationsTiles({ units: all, rates, checks, quarantine, publications }) {
  const [state, tone] = headline(all);
  const states = [...Map.groupBy(all, (each) => each.state)].map(([name, own]) => `${own.length} ${name}`);
  const [runs, failed, retried] = ["run_count", "failed_run_count", "retried_run_count"].map((name) => sum(rates, name));
  const passed = checks.filter((each) => toneOf(each.outcome) === "good").length;
  const worstCheck = ["bad", "warn"].find((each) => checks.some((check) => toneOf(check.outcome) === each));
  const [last] = publications;
  const rejected = sum(quarantine, "count");
  return el(
    "div",
    { class: "tiles" },
    tile("Pipeline", state, states.join(", "), tone),
    tile("Last publication", last ? age(last.committed_at, data.read_at) : DASH, last?.publish_id ?? "nothing is served yet"),
    tile("Checks passing", checks.length ? `${passed} of ${checks.length}` : DASH, "at each table's last build", worstCheck),
    tile("Quarantined rows", number(rejected), `in ${plural(quarantine.length, "table")}`, rejected ? "warn" : null),
    tile("Failure rate", percent(runs ? failed / runs : null), `${number(failed)} of ${plural(runs, "run")}`),
    tile("Retry rate", percent(runs ? retried / runs : null), `${number(retried)} passed on a later try`),
  );
}

// Units that are linked share a band, so that two pipelines do not cross.
function bands(all) {
  let groups = [];
  for (const unit of all) {
    const isLinked = (group) => group.some((each) => unit.upstream.includes(each.unit) || each.upstream.includes(unit.unit));
    groups = [...groups.filter((group) => !isLinked(group)), [...groups.filter(isLinked).flat(), unit]];
  }
  return groups.sort((a, b) => b.length - a.length);
}

const releaseOf = (unit) => (unit.released_at ? `release ${unit.release}, ${age(unit.released_at, data.read_at)}` : "no release");

function dagLineage(all) {
  const nodeOf = (unit) =>
    el(
      "button",
      { class: `unit ${toneOf(unit.state)}`, onclick: () => go({ dag: unit.unit }) },
      el("b", {}, unit.unit),
      el("span", { class: "row" }, pill(unit.state, ""), el("span", { class: "soft" }, releaseOf(unit))),
    );
  const nodes = new Map(all.map((unit) => [unit.unit, nodeOf(unit)]));
  const inLayer = (band, layer) => band.filter((each) => (each.layer in LAYERS ? each.layer : "bronze") === layer);
  const grid = el(
    "div",
    { class: "lineage dags" },
    Object.values(LAYERS).map((name) => el("div", { class: "layer-name" }, name)),
    bands(all).flatMap((band) =>
      Object.keys(LAYERS).map((layer) => el("div", { class: "layer" }, inLayer(band, layer).map((each) => nodes.get(each.unit)))),
    ),
  );
  const links = all.flatMap((unit) => unit.upstream.filter((name) => nodes.has(name)).map((name) => [nodes.get(name), nodes.get(unit.unit)]));
  return withArrows(grid, links);
}

function reasonsCard(title, all) {
  const urgency = (unit) => ["bad", "warn", "link", "good", "soft"].indexOf(toneOf(unit.state));
  const rows = all
    .map((unit) => ({ ...unit, text: [...unit.reasons, ...unit.notices.filter((each) => !each.startsWith("serving "))].join("\n") }))
    .filter((unit) => unit.text && (unit.state !== "waiting" || unit.notices.length))
    .sort((a, b) => urgency(a) - urgency(b));
  return rows.length ? card(title, null, table([["DAG", "unit", DAG], ["State", "state", STATE], ["Why", "text", MESSAGE]], rows)) : null;
}

function ratesCard({ rates }) {
  const rows = rates.map((each) => ({ ...each, failed: each.failed_run_count / each.run_count, retried: each.retried_run_count / each.run_count }));
  const columns = [["DAG", "unit", DAG], ["Runs", "run_count", numeric()], ["Failed", "failed", numeric(percent)], ["Retried", "retried", numeric(percent)]];
  rows.sort((a, b) => b.failed - a.failed || a.unit.localeCompare(b.unit));
  return card("Runs", "Idle runs do not count", rows.length ? table(columns, rows) : empty("No runs yet", "Start with `headwater run`."));
}

function checksCard(checks) {
  const order = ["failed", "doubted", "warned", "accepted", "passed"];
  const rows = checks.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome) || a.table_name.localeCompare(b.table_name));
  const columns = [["Outcome", "outcome", STATE], ["Table", "table_name", { show: (name) => tableLink(name) }], ["Check", "check_name", WRAPPED]];
  return card("Checks", null, rows.length ? table(columns, rows) : empty("No checks have run", "They run when a model is built."));
}

function costsCard(costs) {
  const inUnitsOf = (size) => numeric((value) => (value == null ? DASH : (value / size).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })));
  const columns = [
    ["DAG", "unit", DAG],
    ["Task", "task"],
    ["Jobs", "job_count", numeric()],
    ["BigQuery, GB billed", "bytes_billed", inUnitsOf(1e9)],
    ["Slot minutes", "slot_seconds", inUnitsOf(60)],
    ["Container minutes", "container_seconds", inUnitsOf(60)],
  ];
  const rows = costs.toSorted((a, b) => b.bytes_billed - a.bytes_billed || b.container_seconds - a.container_seconds);
  return rows.length ? card("Cost", "The last 30 days, with failed tries", table(columns, rows)) : null;
}

function quarantineCard(quarantine) {
  const rows = quarantine.flatMap((each) => each.rows.map((row) => ({ ...row, table: each.table })));
  const ofFile = el("div", { class: "rejected" });
  const countOf = ({ table: name, file, file_count: count }) => {
    const open = () => {
      show(ofFile, rejectedRows(name, file, count));
      ofFile.scrollIntoView({ block: "nearest" });
    };
    const isWhole = rows.filter((each) => each.table === name && each.file === file).length === count;
    return isWhole ? plural(count, "row") : el("button", { class: "link", onclick: open }, `Show its ${number(count)} rows`);
  };
  const columns = [
    ["Table", "table"],
    ["File", "file", { kind: "prose", show: (file, row) => [file, el("div", { class: "soft" }, countOf(row))] }],
    ["Line", "line", numeric()],
    ["Reason", "reason", MESSAGE],
    ["Values", "row_values", WRAPPED],
  ];
  const all = sum(quarantine, "count");
  const body = rows.length ? table(columns, rows) : empty("Nothing is in quarantine", "A row that breaks a source's rules would show here.");
  return card("Quarantined rows", all > rows.length ? `${number(rows.length)} of ${number(all)}: the first of each recent file` : null, body, ofFile);
}

function publicationsCard(rows) {
  const columns = [
    ["Publish id", "publish_id"],
    ["DAG", "unit", DAG],
    ["At (UTC)", "committed_at", TIME],
    ["Changed", "changed_count", { kind: "number", show: (count, row) => `${row.cause === "rollback" ? "rollback, " : ""}${count} of ${row.root_count}` }],
  ];
  return card("Publications", null, rows.length ? table(columns, rows) : empty("Nothing is published yet", "A serving DAG publishes once gold has rows."));
}

function failuresCard(failures) {
  const rows = failures.map((each) => ({ ...each, text: `${each.unit}, ${each.task}: ${each.message}` }));
  const columns = [
    ["At (UTC)", "failed_at", TIME],
    ["State", "resolved_at", { show: (time, row) => el("span", { class: "row" }, time ? pill("healed", "good") : pill("open", "bad"), runLink("Log", row, "tasks", row.task)) }],
    ["Failure", "text", MESSAGE],
  ];
  return card("Failed tries", null, rows.length ? table(columns, rows) : empty("No task has failed", "A failed try would show here, with its message."));
}
