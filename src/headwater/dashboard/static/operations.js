// Is the data fresh and right, and if not, why?

const TONES = { fresh: "good", passed: "good", accepted: "good", building: "link", waiting: "soft", failed: "bad", broken: "bad" };
const toneOf = (state) => TONES[state] ?? "warn";
const STATE = { show: (state) => pill(state, toneOf(state)) };
const TIME = { show: utc };
const LAYERS = { bronze: "Sources", silver: "Silver", gold: "Gold", serving: "Serving" };

function operationsView({ operations: data, read_at: now }) {
  if (data.error) return [el("div", { class: "card" }, empty("The pipeline's state could not be read", data.error, "bad"))];
  const trends = el("div", { class: "pair" });
  const choose = (unit) => show(trends, ...trendCards(unit, data.releases.filter((each) => each.unit === unit)));
  return [
    operationsTiles(data, now),
    card("Lineage", "Choose a DAG to see its trends", el("div", { class: "scroll" }, lineage(data, now, choose))),
    reasonsCard(data.units),
    trends,
    el("div", { class: "pair" }, ratesCard(data), checksCard(data.checks)),
    quarantineCard(data.quarantine),
    el("div", { class: "pair" }, publicationsCard(data.publications), failuresCard(data.failures)),
  ];
}

function operationsTiles({ units, rates, checks, quarantine, publications }, now) {
  const troubled = units.filter((each) => ["bad", "warn"].includes(toneOf(each.state)));
  const fresh = units.filter((each) => each.state === "fresh").length;
  const [runs, failed, retried] = ["run_count", "failed_run_count", "retried_run_count"].map((name) => sum(rates, name));
  const passed = checks.filter((each) => ["passed", "accepted"].includes(each.outcome)).length;
  const worst = (states) => ["bad", "warn"].find((tone) => states.some((each) => toneOf(each) === tone));
  const [last] = publications;
  const rejected = sum(quarantine, "count");
  return el(
    "div",
    { class: "tiles" },
    tile(
      "Pipeline",
      troubled.length ? `${troubled.length} to look at` : fresh ? "Healthy" : "Not started",
      `${fresh} fresh, ${units.length - fresh - troubled.length} waiting or building`,
      worst(units.map((each) => each.state)) ?? (fresh ? "good" : "soft"),
    ),
    tile("Last publication", last ? age(last.committed_at, now) : DASH, last?.publish_id ?? "nothing is served yet"),
    tile("Checks passing", checks.length ? `${passed} of ${checks.length}` : DASH, "at each table's last build", worst(checks.map((each) => each.outcome))),
    tile("Quarantined rows", number(rejected), `in ${plural(quarantine.length, "table")}`, rejected ? "warn" : null),
    tile("Failure rate", percent(runs ? failed / runs : null), `${number(failed)} of ${plural(runs, "run")}`),
    tile("Retry rate", percent(runs ? retried / runs : null), `${number(retried)} passed on a later try`),
  );
}

// Units that are linked share a band, so that two pipelines do not cross.
function bands(units) {
  let groups = [];
  for (const unit of units) {
    const isLinked = (group) => group.some((each) => unit.upstream.includes(each.unit) || each.upstream.includes(unit.unit));
    groups = [...groups.filter((group) => !isLinked(group)), [...groups.filter(isLinked).flat(), unit]];
  }
  return groups.sort((a, b) => b.length - a.length);
}

function lineage({ units, releases }, now, choose) {
  const press = (name) => {
    nodes.forEach((node, each) => node.setAttribute("aria-pressed", each === name));
    choose(name);
  };
  const nodeOf = (unit) =>
    el(
      "button",
      { class: `unit ${toneOf(unit.state)}`, onclick: () => press(unit.unit) },
      el("b", {}, unit.unit),
      el(
        "span",
        { class: "row" },
        pill(unit.state, ""),
        el("span", { class: "soft" }, unit.released_at ? `release ${unit.release}, ${age(unit.released_at, now)}` : "no release"),
      ),
    );
  const nodes = new Map(units.map((unit) => [unit.unit, nodeOf(unit)]));
  const edges = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const inLayer = (band, layer) => band.filter((each) => (each.layer in LAYERS ? each.layer : "bronze") === layer);
  const grid = el(
    "div",
    { class: "lineage" },
    edges,
    Object.values(LAYERS).map((name) => el("div", { class: "layer-name" }, name)),
    bands(units).flatMap((band) =>
      Object.keys(LAYERS).map((layer) => el("div", { class: "layer" }, inLayer(band, layer).map((each) => nodes.get(each.unit)))),
    ),
  );
  const edge = (from, to) => {
    const [x1, x2] = [from.offsetLeft + from.offsetWidth, to.offsetLeft];
    const [y1, y2] = [from, to].map((node) => node.offsetTop + node.offsetHeight / 2);
    const path = document.createElementNS(edges.namespaceURI, "path");
    path.setAttribute("d", `M${x1} ${y1}C${x1 + 24} ${y1} ${x2 - 24} ${y2} ${x2 - 2} ${y2}m-5 -4l5 4l-5 4`);
    return path;
  };
  const links = units.flatMap((unit) => unit.upstream.filter((name) => nodes.has(name)).map((name) => [name, unit.unit]));
  new ResizeObserver(() => edges.replaceChildren(...links.map((link) => edge(...link.map((name) => nodes.get(name)))))).observe(grid);
  const busiest = releases.toSorted((a, b) => b.duration_seconds - a.duration_seconds).find((each) => nodes.has(each.unit));
  if (units.length) press((busiest ?? units[0]).unit);
  return grid;
}

function reasonsCard(units) {
  const urgency = (unit) => ["bad", "warn", "link", "good", "soft"].indexOf(toneOf(unit.state));
  const rows = units
    .map((unit) => ({ ...unit, text: [...unit.reasons, ...(unit.layer === "serving" ? unit.notices.filter((each) => !each.startsWith("serving ")) : unit.notices)].join("\n") }))
    .filter((unit) => unit.text && (unit.state !== "waiting" || unit.notices.length))
    .sort((a, b) => urgency(a) - urgency(b));
  return rows.length ? card("Reasons and notices", null, table([["DAG", "unit"], ["State", "state", STATE], ["Why", "text", PROSE]], rows)) : null;
}

function trendCards(unit, releases) {
  const rows = releases.toSorted((a, b) => a.release - b.release);
  if (!rows.length) return [card("Trends", unit, empty("No releases yet", "They appear after this DAG's first run."))];
  const x = rows.map((each) => each.release);
  const xaxis = { title: { text: "release" }, tickformat: "d", dtick: Math.ceil(rows.length / 12), showgrid: false };
  xaxis.range = [x[0] - 0.6, Math.max(x.at(-1), x[0] + 9) + 0.6];
  const bars = (name, field, tone) => ({ type: "bar", name, x, y: rows.map((each) => each[field]), marker: { color: colour(tone) } });
  const duration = {
    ...bars("seconds", "duration_seconds", "accent"),
    customdata: rows.map((each) => label(`${each.cause}, ${utc(each.committed_at)}`)),
    hovertemplate: "%{y:.1f} s<br>%{customdata}<extra></extra>",
  };
  const changes = [bars("added", "added_count", "good"), bars("changed", "changed_count", "warn"), bars("removed", "removed_count", "bad")];
  const total = { cliponaxis: false, type: "scatter", mode: "lines+markers", name: "in all (right)", x, y: rows.map((each) => each.row_count), yaxis: "y2", line: { color: colour("accent") } };
  const yaxis2 = { overlaying: "y", side: "right", rangemode: "tozero", showgrid: false, tickmode: "auto" };
  return [
    card("Duration", unit, chart(200, [duration], { xaxis, yaxis: { ticksuffix: " s", rangemode: "tozero" } })),
    card("Rows", unit, chart(200, [...changes, total], { xaxis, yaxis: { rangemode: "nonnegative" }, yaxis2, barmode: "stack", hovermode: "x unified" })),
  ];
}

function ratesCard({ rates }) {
  const rows = rates.map((each) => ({ ...each, failed: each.failed_run_count / each.run_count, retried: each.retried_run_count / each.run_count }));
  const columns = [["DAG", "unit"], ["Runs", "run_count", numeric()], ["Failed", "failed", numeric(percent)], ["Retried", "retried", numeric(percent)]];
  rows.sort((a, b) => b.failed - a.failed || a.unit.localeCompare(b.unit));
  return card("Runs", "Idle runs do not count", rows.length ? table(columns, rows) : empty("No runs yet", "Start with `headwater run`."));
}

function checksCard(checks) {
  const order = ["failed", "doubted", "warned", "accepted", "passed"];
  const rows = checks.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome) || a.table_name.localeCompare(b.table_name));
  const columns = [["Table", "table_name"], ["Check", "check_name", PROSE], ["Outcome", "outcome", STATE]];
  return card("Checks", null, rows.length ? table(columns, rows) : empty("No checks have run", "They run when a model is built."));
}

function quarantineCard(quarantine) {
  const rows = quarantine.flatMap((each) => each.rows.map((row) => ({ ...row, table: each.table })));
  const columns = [["Table", "table"], ["File", "file"], ["Line", "line", numeric()], ["Reason", "reason", PROSE], ["Values", "row_values", PROSE]];
  const all = sum(quarantine, "count");
  const body = rows.length ? table(columns, rows) : empty("Nothing is in quarantine", "A row that breaks a source's rules would show here.");
  return card("Quarantined rows", all > rows.length ? `The newest ${number(rows.length)} of ${number(all)}` : null, body);
}

function publicationsCard(rows) {
  const columns = [
    ["Publish id", "publish_id"],
    ["DAG", "unit"],
    ["At (UTC)", "committed_at", TIME],
    ["Changed", "changed_count", { kind: "number", show: (count, row) => `${row.cause === "rollback" ? "rollback, " : ""}${count} of ${row.root_count}` }],
  ];
  return card("Publications", null, rows.length ? table(columns, rows) : empty("Nothing is published yet", "A serving DAG publishes once gold has rows."));
}

function failuresCard(failures) {
  const rows = failures.map((each) => ({ ...each, text: `${each.unit}, ${each.task}: ${each.message.slice(0, 600)}` }));
  const columns = [
    ["At (UTC)", "failed_at", TIME],
    ["Failure", "text", PROSE],
    ["", "resolved_at", { show: (time) => (time ? pill("healed", "good") : pill("open", "bad")) }],
  ];
  return card("Failed tries", null, rows.length ? table(columns, rows) : empty("No task has failed", "A failed try would show here, with its message."));
}
