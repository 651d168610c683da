// Plotly, in the page's colours.

// It reads tags and links in a label.
const label = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Left to itself, it puts ticks between whole numbers, and between the days of a short series.
const countAxis = (values) => (Math.max(...values) < 6 ? { dtick: 1 } : {});
function dayAxis(days) {
  const [DAY, first, last] = [86400000, Date.parse(days[0]), Date.parse(days.at(-1))];
  const short = { dtick: DAY, tickformat: "%b %-d", range: [first - DAY / 2, last + DAY / 2] };
  return { type: "date", ...(last - first < 10 * DAY ? short : {}) };
}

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
