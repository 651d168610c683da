const VIEWS = { Operations: operationsView, Catalog: catalogView };
for (const [title, tab] of Object.entries(data.tabs.by_title ?? {})) {
  VIEWS[title] ??= () => (tab.error ? alone("The served documents could not be read", tab.error, "bad") : OWN_VIEWS[title]()(tab.content));
}

function draw() {
  const view = here.view in VIEWS ? here.view : "Operations";
  const tab = (name) => el("button", { "aria-pressed": String(name === view), onclick: () => go({ view: name, dag: null }) }, name);
  show(
    document.querySelector("header"),
    el("h1", {}, "Headwater"),
    el("div", { class: "choices" }, Object.keys(VIEWS).map(tab)),
    el(
      "div",
      { class: "end row soft" },
      data.is_simulated ? pill("Simulated data", "warn") : pill(data.profile, "soft"),
      `${data.is_live ? "Read" : "Saved"} at ${utc(data.read_at)} UTC`,
      data.is_live && el("button", { class: "link", onclick: () => location.reload() }, "Refresh"),
    ),
  );
  const main = document.querySelector("main");
  try {
    show(main, VIEWS[view]());
  } catch (error) {
    show(main, alone("This view could not be drawn", String(error), "bad"));
  }
}

// Within Airflow its own switch decides, and elsewhere the system does.
const [system, airflow] = [matchMedia("(prefers-color-scheme: dark)"), isInAirflow ? parent.document.documentElement : null];
function followTheme() {
  const isDark = airflow ? airflow.classList.contains("dark") : system.matches;
  document.documentElement.classList.toggle("dark", isDark);
  draw();
}
if (airflow) new MutationObserver(followTheme).observe(airflow, { attributeFilter: ["class"] });
else system.addEventListener("change", followTheme);
followTheme();
