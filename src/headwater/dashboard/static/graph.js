// Lineage, drawn from left to right.

// Draws an arrow for each pair of nodes within the grid, and again whenever they move.
function withArrows(grid, links) {
  const arrows = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const arrow = ([from, to]) => {
    const [x1, x2] = [from.offsetLeft + from.offsetWidth, to.offsetLeft];
    const [y1, y2] = [from, to].map((node) => node.offsetTop + node.offsetHeight / 2);
    const path = document.createElementNS(arrows.namespaceURI, "path");
    path.setAttribute("d", `M${x1} ${y1}C${x1 + 24} ${y1} ${x2 - 24} ${y2} ${x2 - 2} ${y2}m-5 -4l5 4l-5 4`);
    return path;
  };
  grid.prepend(arrows);
  new ResizeObserver(() => arrows.replaceChildren(...links.map(arrow))).observe(grid);
  return el("div", { class: "scroll" }, grid);
}

// All that `next` leads to from a name, each with the length of the longest way there.
function reached(start, next, mostSteps = Infinity) {
  const steps = new Map();
  for (let step = 1, front = next(start); front.length && step <= mostSteps; step++) {
    front.forEach((name) => steps.set(name, step));
    front = [...new Set(front.flatMap(next))];
  }
  return steps;
}

// `sources` is a Map from each name to the names that it comes from.
function lineageAround(centre, sources, nodeOf, mostSteps) {
  const readers = Map.groupBy([...sources].flatMap(([name, own]) => own.map((source) => [source, name])), ([source]) => source);
  const upstream = reached(centre, (name) => sources.get(name) ?? [], mostSteps);
  const downstream = reached(centre, (name) => (readers.get(name) ?? []).map(([, reader]) => reader), mostSteps);
  const places = [...[...upstream].map(([name, steps]) => [name, -steps]), [centre, 0], ...downstream];
  const nodes = new Map(places.map(([name]) => [name, nodeOf(name)]));
  const layers = [...Map.groupBy(places, ([, place]) => place)].sort(([a], [b]) => a - b);
  const placeOf = new Map(places);
  const links = places.flatMap(([name, place]) =>
    (sources.get(name) ?? []).filter((each) => placeOf.get(each) < place && placeOf.get(each) * place >= 0).map((each) => [nodes.get(each), nodes.get(name)]),
  );
  const drawn = layers.map(([, own]) => el("div", { class: "layer" }, own.map(([name]) => nodes.get(name))));
  const graph = withArrows(el("div", { class: "lineage flow" }, drawn), links);
  const own = nodes.get(centre);
  own.setAttribute("aria-current", "true");
  queueMicrotask(() => graph.scrollTo(own.offsetLeft + (own.offsetWidth - graph.clientWidth) / 2, own.offsetTop + (own.offsetHeight - graph.clientHeight) / 2));
  return graph;
}
