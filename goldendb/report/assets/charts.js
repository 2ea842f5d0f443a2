"use strict";

// Children that are strings become text nodes. Nothing on this page is built from markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const whole = (number) => number.toLocaleString("en");
const rounded = (number) => {
  const size = Math.abs(number);
  if (size > 0 && size < 1e-323) return "0"; // what stands for a difference without a size
  return size && (size < 1e-3 || size >= 1e6) ? number.toExponential(1) : String(Number(number.toPrecision(4)));
};

function duration(seconds) {
  if (seconds == null) return "";
  const [scale, unit] = seconds < 0.9995e-3 ? [1e6, "µs"] : seconds < 0.9995 ? [1e3, "ms"] : [1, "s"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const WIDTH = 720, LEFT = 56, RIGHT = 8, TOP = 6, BOTTOM = 16, FEW_POINTS = 50;

// Draws series of {name, values, bars} over the positions `xs`. `describe` gives the words for one point.
function chart({ title, height, xs, ends, series, marks = [], describe, format = rounded, fromZero = false }) {
  const finite = series.flatMap(({ values }) => values.filter(Number.isFinite));
  if (fromZero || !finite.length) finite.push(0);
  const low = Math.min(...finite), high = Math.max(...finite), floor = height - BOTTOM;
  const x = (i) => LEFT + 6 + (WIDTH - LEFT - RIGHT - 12) * (xs.length > 1 ? (xs[i] - xs[0]) / (xs.at(-1) - xs[0]) : 0.5);
  const share = (value) => (high / 2 > low / 2 ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
  const y = (value) => floor - 5 - (floor - TOP - 10) * share(value);
  const upright = (i) => `M${x(i)},${TOP}V${floor}`;
  const label = (left, top, anchor, text, kind = "") => svg("text", { x: left, y: top, "text-anchor": anchor, class: kind }, text);
  const path = (kind, values, piece) => svg("path", { class: kind, d: values.map(piece).join("") });

  const drawn = series.map(({ name, values, bars }) => {
    const ok = values.map(Number.isFinite), point = (i) => `${x(i)},${y(values[i])}`;
    const gaps = path("not-finite", values, (_, i) => (ok[i] ? "" : upright(i)));
    if (bars) return [gaps, path(name, values, (v, i) => (ok[i] && v ? `M${x(i)},${floor}L${point(i)}` : ""))];
    const isAlone = (i) => xs.length <= FEW_POINTS || !(ok[i - 1] || ok[i + 1]);
    return [
      gaps,
      path(name, values, (_, i) => (ok[i] ? (ok[i - 1] ? "L" : "M") + point(i) : "")),
      path(`${name} dots`, values, (_, i) => (ok[i] && isAlone(i) ? `M${point(i)}h0` : "")),
    ];
  });
  const cursor = svg("path", { class: "cursor" }), readout = el("p", { class: "readout" });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": title, tabindex: 0 },
    svg("rect", { class: "frame", x: LEFT, y: TOP, width: WIDTH - LEFT - RIGHT, height: floor - TOP, rx: 4 }),
    label(LEFT - 5, y(high) + 3, "end", format(high)),
    y(high) < y(low) && label(LEFT - 5, y(low) + 3, "end", format(low)),
    label(LEFT, height - 3, "start", ends[0]),
    label(WIDTH - RIGHT, height - 3, "end", ends[1]),
    marks.map(({ at, text }) => [
      svg("path", { class: "step mark", d: upright(at) }),
      label(x(at) - 4, floor - 5, "end", text, "step"),
    ]),
    drawn,
    cursor,
  );

  let current = 0;
  function point(i) {
    current = Math.max(0, Math.min(xs.length - 1, i));
    cursor.setAttribute("d", upright(current));
    readout.textContent = describe(current);
  }
  plot.onpointermove = (event) => {
    const box = plot.getBoundingClientRect(), at = ((event.clientX - box.left) * WIDTH) / box.width;
    point(xs.reduce((best, _, i) => (Math.abs(x(i) - at) < Math.abs(x(best) - at) ? i : best), 0));
  };
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) point(current + step);
  };
  return [plot, readout];
}

function lines(picture) {
  const { indices, expected, actual, error, against, size } = picture;
  const series = (name) => ({ name, values: picture[name].map(Number), bars: name === "error" });
  const describe = (i) =>
    `[${indices[i]}] ${actual[i]}` + (expected ? `, ${against} ${expected[i]}, error ${error[i] === "inf" ? "infinite" : rounded(error[i])}` : "");
  const common = { xs: indices, ends: [whole(indices[0]), whole(indices.at(-1))], describe };
  const thinned = indices.length < size ? ` · ${indices.length} of ${whole(size)} values${error ? ", each the worst of its stretch" : ""}` : "";
  const key = (kind, text) => el("span", { class: kind }, `━ ${text} `);
  const hasGaps = [...actual, ...(expected ?? [])].some((value) => !Number.isFinite(Number(value)));
  const caption = [expected && key("expected", against), key("actual", "this run"), hasGaps && key("not-finite", "NaN or infinity"), thinned];
  const shown = [expected && series("expected"), series("actual")].filter(Boolean);
  return [
    el("figure", {}, el("figcaption", {}, caption), chart({ ...common, title: "Values by index", height: 140, series: shown })),
    error &&
      el(
        "figure",
        {},
        el("figcaption", {}, key("error", "absolute error, where beyond the tolerance")),
        chart({ ...common, title: "Errors by index", height: 76, series: [series("error")], fromZero: true }),
      ),
  ];
}

function maps(picture) {
  const { rows, columns, form, low, high, worst } = picture;
  const ratio = Math.max(0.75, Math.min(3, columns / rows)), readout = el("p", { class: "readout" });
  const scale = (kind, from, to) => el("div", { class: "scale" }, rounded(from), el("i", { class: kind }), rounded(to));
  const figure = (name, caption) => {
    if (!picture[name]) return null;
    const image = el("img", { src: picture[name], alt: `${picture.title}: ${caption}`, style: `aspect-ratio: ${ratio}` });
    image.onpointermove = ({ offsetX, offsetY }) => {
      const at = (offset, length, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));
      readout.textContent = `row ${at(offsetY, image.height, rows)}, column ${at(offsetX, image.width, columns)}`;
    };
    const legend = name === "error" ? worst > 0 && scale("errors", 0, worst) : form === "map" && scale("values", low, high);
    return el("figure", {}, el("figcaption", {}, caption), image, legend);
  };
  readout.append(`${whole(rows)} rows, ${whole(columns)} columns. NaN and infinity are `, el("span", { class: "not-finite" }, "magenta"), ".");
  const figures = [figure("expected", picture.against), figure("actual", "this run"), figure("error", "absolute error")];
  return [el("div", { class: "maps" }, figures), readout];
}

function timeline({ seconds, steps, times, commits }) {
  const when = (i) => new Date(times[i] * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const bounds = [0, ...steps, seconds.length];
  const level = (n) => seconds.slice(bounds[n], bounds[n + 1]).sort((a, b) => a - b)[(bounds[n + 1] - bounds[n]) >> 1];
  const marks = steps.map((at, n) => {
    const change = Math.round(100 * (level(n + 1) / level(n) - 1));
    return { at, text: `${change > 0 ? "+" : ""}${change}% ${commits[at]}` };
  });
  return chart({
    title: `Timing history, with ${steps.length} steps`,
    height: 110,
    xs: seconds.map((_, i) => i),
    ends: [when(0), when(seconds.length - 1)],
    series: [{ name: "actual", values: seconds }],
    marks,
    fromZero: true,
    format: duration,
    describe: (i) => `${duration(seconds[i])}, ${when(i)} ${commits[i]}`,
  });
}
