const data = JSON.parse(document.getElementById("data").textContent);
const VIEWS = { Operations: operationsView, Market: marketView };

function openView(name) {
  const main = document.querySelector("main");
  history.replaceState(null, "", `#${name.toLowerCase()}`);
  try {
    show(main, ...VIEWS[name](data));
  } catch (error) {
    show(main, el("div", { class: "card" }, empty("This view could not be drawn", String(error), "bad")));
  }
}

const names = Object.keys(VIEWS);
document.querySelector("header").append(
  el("h1", {}, "Headwater"),
  choices(names, (at) => openView(names[at]), location.hash === "#market" ? 1 : 0),
  el(
    "div",
    { class: "end row soft" },
    data.is_simulated ? pill("Simulated data", "warn") : pill(data.profile, "soft"),
    `${data.is_live ? "Read" : "Saved"} at ${utc(data.read_at)} UTC`,
    data.is_live && el("button", { class: "link", onclick: () => location.reload() }, "Refresh"),
  ),
);
