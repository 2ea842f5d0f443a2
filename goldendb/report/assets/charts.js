// Line charts. Only the lines are SVG, stretched to fit, so the labels keep their size in any window.

const FEW_POINTS = 50;
const MARGIN = 6; // percent of a plot's height, above and below its values

// How near, in pixels, a pointer must come to a wrong value to select it in place of a right one.
const reach = (event) => (event.pointerType === "touch" ? 14 : 3);

// Calls `action` for a hover, a click or a tap, with the distances in pixels from the node's top left corner.
function onPoint(node, action) {
  node.onpointermove = node.onpointerdown = (event) => {
    const box = node.getBoundingClientRect();
    action({ x: event.clientX - box.left, y: event.clientY - box.top, box, reach: reach(event) });
  };
}

function nearest(items, distance) {
  return items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
}

const isNotFinite = (value) => typeof value === "number" && !Number.isFinite(value);

// The paths of one series, in a square of 100 units. A value is a number, UNWRITTEN, or null where
// there is nothing to draw.
function seriesPaths({ name, values, isBars }, xs, y) {
  const isFinite = values.map(Number.isFinite);
  const point = (i) => `${xs[i]},${y(values[i])}`;
  const path = (kind, piece) =>
    svg("path", { class: kind, d: values.map((_, i) => piece(i) || "").join("") });
  const gaps = [
    path("unwritten", (i) => values[i] === UNWRITTEN && `M${xs[i]},0V100`),
    path("not-finite", (i) => isNotFinite(values[i]) && `M${xs[i]},0V100`),
  ];
  if (isBars) return [gaps, path(`${name} bars`, (i) => isFinite[i] && `M${xs[i]},100L${point(i)}`)];
  const isAlone = (i) => xs.length <= FEW_POINTS || !(isFinite[i - 1] || isFinite[i + 1]);
  return [
    gaps,
    path(name, (i) => isFinite[i] && (isFinite[i - 1] ? "L" : "M") + point(i)),
    path(`${name} dots`, (i) => isFinite[i] && isAlone(i) && `M${point(i)}h0`),
  ];
}

// Draws series over `places`, which go from 0 to 1. A pointer calls `select` with a point, and
// prefers the `favoured`.
function chart({
  places,
  ends,
  series,
  select,
  kind = "",
  marks = [],
  favoured = [],
  labels = scaleEnds,
  fromZero,
}) {
  const scale = range([...series.flatMap(({ values }) => values), fromZero ? 0 : null]);
  const xs = places.map((place) => 1.5 + 97 * place);
  const y = (value) => 100 - MARGIN - (100 - 2 * MARGIN) * share(value, scale);
  const cursor = svg("path", { class: "cursor" });
  const lines = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    cursor,
    marks.map(({ at }) => svg("path", { class: "step", d: `M${xs[at]},0V100` })),
    series.map((one) => seriesPaths(one, xs, y)),
  );
  const mark = ({ at, text }) =>
    el("span", { class: "step", style: xs[at] > 50 ? `right: ${100 - xs[at]}%` : `left: ${xs[at]}%` }, text);
  const plot = el("div", { class: `plot ${kind}` }, lines, marks.map(mark));
  onPoint(plot, ({ x, box, reach }) => {
    const distance = (i) => Math.abs((xs[i] / 100) * box.width - x);
    const best = nearest(favoured, distance);
    select(distance(best) <= reach ? best : nearest([...xs.keys()], distance));
  });
  const axis = (side, texts) =>
    el(
      "div",
      { class: `axis ${side}` },
      [...new Set(texts)].map((text) => el("span", {}, text)),
    );
  return {
    node: [axis("upright", labels(...scale)), plot, axis("level", ends)],
    show: (i) => cursor.setAttribute("d", `M${xs[i]},0V100`),
  };
}

// A buffer as lines, above a chart of its errors.
function lineView(picture, select) {
  const { size, against, wrong, labels } = picture;
  const cells = [...picture.lefts.keys()];
  const numbers = (texts) => texts.map((text) => (text === UNWRITTEN ? text : Number(text)));
  const series = (against ? ["expected", "actual"] : ["actual"]).map((name) => ({
    name,
    values: numbers(picture[name]),
  }));
  const errorIn = (cell) => (isUnwritten(picture, cell) ? UNWRITTEN : wrong.get(cell).error);
  const errors = {
    name: "error",
    isBars: true,
    values: cells.map((cell) => (wrong.has(cell) ? errorIn(cell) : null)),
  };
  const common = {
    places: cells.map((cell) => (size > 1 ? positionIn(picture, cell) / (size - 1) : 0.5)),
    ends: [indexOf(picture, 0), indexOf(picture, size - 1)],
    favoured: [...wrong.keys()],
    select,
  };
  const key = (kind, text) => el("span", { class: `key ${kind}` }, text);
  const drawn = series.flatMap(({ values }) => values);
  const keys = [
    series.map(({ name }) => key(name, labels[name])),
    drawn.some(isNotFinite) && key("not-finite", "NaN or infinity"),
    drawn.includes(UNWRITTEN) && key("unwritten", "not written by the kernel"),
  ];
  const charts = [[keys, chart({ ...common, series })]];
  if (against) {
    const dashes = errors.values.includes(UNWRITTEN) ? "; dashed where only one side wrote a value" : "";
    const caption = key("error", `absolute error, where it is beyond the tolerance${dashes}`);
    charts.push([caption, chart({ ...common, series: [errors], kind: "low", fromZero: true })]);
  }
  return {
    node: el(
      "div",
      { class: "charts" },
      charts.map(([caption, { node }]) => [el("p", { class: "caption" }, caption), node]),
    ),
    show: (cell) => charts.forEach(([, { show }]) => show(cell)),
  };
}

function timeline({ seconds, steps, times, commits }) {
  const when = (i) =>
    new Date(times[i] * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const bounds = [0, ...steps, seconds.length];
  const last = seconds.length - 1;
  const level = (n) =>
    seconds.slice(bounds[n], bounds[n + 1]).sort((a, b) => a - b)[(bounds[n + 1] - bounds[n]) >> 1];
  const marks = steps.map((at, n) => {
    const change = Math.round(100 * (level(n + 1) / level(n) - 1));
    return { at, text: `${change > 0 ? "+" : ""}${change}% ${commits[at]}` };
  });
  const readout = el("p", { class: "readout", role: "status" });
  const { node, show } = chart({
    places: seconds.map((_, i) => i / last),
    ends: [when(0), when(last)],
    series: [{ name: "actual", values: seconds }],
    labels: (_, high) => ["0", duration(high)],
    fromZero: true,
    kind: "low",
    marks,
    select,
  });
  let current;
  function select(i) {
    show((current = clamp(i, 0, last)));
    readout.textContent = [duration(seconds[current]), when(current), commits[current]]
      .filter(Boolean)
      .join(" · ");
  }
  const figure = el(
    "div",
    { class: "charts figure", role: "group", "aria-label": "Timing history", tabindex: 0 },
    node,
  );
  figure.onkeydown = (event) =>
    dispatch(event, { ArrowLeft: () => select(current - 1), ArrowRight: () => select(current + 1) });
  select(last);
  return [figure, readout];
}
