// One DAG: its state, its tables and its releases.

function dagView(unit) {
  const own = (rows) => rows.filter((each) => each.unit === unit.unit);
  const [releases, checks, quarantine, failures] = ["releases", "checks", "quarantine", "failures"].map((name) => own(data.operations[name]));
  const aside = [pill(unit.state, toneOf(unit.state)), releaseOf(unit), airflowLink("Runs in Airflow", "dags", unit.unit, "runs"), link("All DAGs", { dag: null })];
  const messages = el("p", { class: "message" }, message([...unit.reasons, ...unit.notices].join("\n")));
  const about = facts([["Reads from", unit.upstream.map(dagLink)], ["Writes", own([...entries.values()]).map((each) => tableLink(each.name))]]);
  return [
    card(unit.unit, aside, el("p", { class: "soft" }, prose(unit.description)), messages, about),
    upstreamWarning(unit.unit),
    releasesCard(unit, releases),
    releases.length ? el("div", { class: "pair" }, trendCards(unit, releases)) : null,
    checks.length ? checksCard(checks) : null,
    quarantine.length ? quarantineCard(quarantine) : null,
    failures.length ? failuresCard(failures) : null,
  ];
}

// What is shown of a DAG may be old because of any DAG before it.
function upstreamWarning(dag, { withOwn = false } = {}) {
  const names = [...(withOwn ? [dag] : []), ...reached(dag, (name) => units.get(name)?.upstream ?? []).keys()];
  const troubled = names.map((name) => units.get(name)).filter((each) => each?.needs_attention);
  if (!troubled.length) return null;
  const listed = troubled.map((each) => el("span", {}, dagLink(each.unit), " ", pill(each.state, toneOf(each.state))));
  return el("div", { class: "card row warning", role: "alert" }, el("strong", {}, "This may be out of date."), listed);
}

const COUNTS = [["Rows", "row_count", numeric()], ["Added", "added_count", numeric()], ["Changed", "changed_count", numeric()], ["Removed", "removed_count", numeric()]];
const CAUSE = ["Cause", "cause", { show: (cause, release) => runLink(cause, release) ?? cause }];

const PUBLISHED = [["Publish id", "publish_id"], ["Documents", "root_count", numeric()], ["Changed documents", "changed_root_count", numeric()]];
// A publication has rows of its own only if it has marts.
const hasRows = (unit, releases) => unit.layer !== "serving" || releases.some((each) => each.row_count || each.removed_count);

function releasesCard(unit, releases) {
  const counts = [...(unit.layer === "serving" ? PUBLISHED : []), ...(hasRows(unit, releases) ? COUNTS : [])];
  const columns = [["Release", "release", numeric()], ["At (UTC)", "committed_at", TIME], CAUSE, ...counts];
  const body = releases.length ? table(columns, releases) : empty("No releases yet", "They appear after this DAG's first run.");
  return card("Releases", `A rollback of ${unit.unit} takes one of these numbers`, body);
}

function trendCards(unit, releases) {
  const rows = releases.toSorted((a, b) => a.release - b.release);
  const values = (field) => rows.map((each) => each[field]);
  const x = values("release");
  const xaxis = { title: { text: "release" }, tickformat: "d", dtick: Math.ceil(rows.length / 12), showgrid: false };
  xaxis.range = [x[0] - 0.6, Math.max(x.at(-1), x[0] + 9) + 0.6];
  const bars = (name, field, tone) => ({ type: "bar", name, x, y: values(field), marker: { color: colour(tone) } });
  const duration = {
    ...bars("seconds", "duration_seconds", "accent"),
    customdata: rows.map((each) => label(`${each.cause}, ${utc(each.committed_at)}`)),
    hovertemplate: "%{y:.1f} s<br>%{customdata}<extra></extra>",
  };
  const changes = [bars("added", "added_count", "good"), bars("changed", "changed_count", "warn"), bars("removed", "removed_count", "bad")];
  const total = { cliponaxis: false, type: "scatter", mode: "lines+markers", name: "in all (right)", x, y: values("row_count"), yaxis: "y2", line: { color: colour("accent") } };
  const yaxis = { rangemode: "nonnegative", ...countAxis(rows.map((each) => each.added_count + each.changed_count + each.removed_count)) };
  const yaxis2 = { overlaying: "y", side: "right", rangemode: "tozero", showgrid: false, tickmode: "auto", ...countAxis(values("row_count")) };
  if (yaxis2.dtick) yaxis2.tickmode = "linear";
  return [
    card("Duration", null, chart(200, [duration], { xaxis, yaxis: { ticksuffix: " s", rangemode: "tozero" } })),
    hasRows(unit, releases)
      ? card("Rows", null, chart(200, [...changes, total], { xaxis, yaxis, yaxis2, barmode: "stack", hovermode: "x unified" }))
      : card("Changed documents", null, chart(200, [bars("changed", "changed_root_count", "warn")], { xaxis, yaxis: countAxis(values("changed_root_count")) })),
  ];
}
