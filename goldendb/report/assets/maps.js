// Heat maps and images: the two sides of a comparison and their error, under one cursor.

const VALUE_COLOURS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const ERROR_COLOURS = [
  [245, 165, 35],
  [235, 95, 35],
  [200, 20, 40],
];
const NOT_FINITE_COLOUR = [255, 0, 255];
const UNWRITTEN_COLOUR = [150, 150, 150];

function blend(colours, place) {
  const exact = place * (colours.length - 1);
  const below = Math.min(Math.floor(exact), colours.length - 2);
  return colours[below].map((channel, i) => channel + (colours[below + 1][i] - channel) * (exact - below));
}

// The golden sets the scale, so that one wild value does not flatten both maps.
function valueScale({ form, isBytes, channels, expected, actual }) {
  if (form === "image") return isBytes ? [0, 255] : range([0, 1, ...drawnNumbers(expected, channels)]);
  const [low, high] = range(expected.map(Number));
  return low < high ? [low, high] : range([...expected, ...actual].map(Number));
}

const drawnNumbers = (texts, channels) => texts.filter((_, i) => i % channels < 3).map(Number); // without alpha

function valueColour(texts, scale) {
  if (texts.includes(UNWRITTEN)) return UNWRITTEN_COLOUR;
  const values = texts.map(Number);
  if (!values.every(Number.isFinite)) return NOT_FINITE_COLOUR;
  if (values.length === 1) return blend(VALUE_COLOURS, share(values[0], scale));
  return values.slice(0, 3).map((value) => 255 * share(value, scale));
}

// One pixel a cell. A cell without a colour stays transparent.
function painted({ tops, lefts }, label, colourOf) {
  const canvas = el("canvas", { width: lefts.length, height: tops.length, role: "img", "aria-label": label });
  const image = new ImageData(lefts.length, tops.length);
  for (let cell = 0; cell < tops.length * lefts.length; cell++) {
    const colour = colourOf(cell);
    if (colour) image.data.set([...colour, 255], 4 * cell);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function legend(colours, [from, to], remark) {
  const gradient = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
  const ends = el("div", { class: "axis level" }, el("span", {}, from), el("span", {}, to));
  return el("div", { class: "legend" }, el("i", { style: `background: ${gradient}` }), ends, remark);
}

function valueLegend({ form, channels }, texts, scale) {
  const finite = drawnNumbers(texts, channels).filter(Number.isFinite);
  const [least, most] = range([...finite, ...scale]);
  const [lowest, from, to, highest] = scaleEnds(least, ...scale, most);
  const isBelow = least < scale[0];
  const isAbove = most > scale[1];
  const beyond = [isBelow && `down to ${lowest}`, isAbove && `up to ${highest}`];
  const remark =
    (isBelow || isAbove) &&
    el(
      "p",
      { class: "clipped" },
      `The scale is clipped: the drawn values go ${beyond.filter(Boolean).join(" and ")}.`,
    );
  const colours =
    form === "map"
      ? VALUE_COLOURS
      : [
          [0, 0, 0],
          [255, 255, 255],
        ];
  return legend(colours, [isBelow ? `≤ ${from}` : from, isAbove ? `≥ ${to}` : to], remark);
}

function valuePanel(picture, side, scale) {
  const colourOf = (cell) => valueColour(pixelIn(picture, side, cell), scale);
  return { caption: picture.labels[side], colourOf, key: valueLegend(picture, picture[side], scale) };
}

function errorPanel(picture) {
  const { wrong } = picture;
  const scale = range([0, ...[...wrong.values()].map(({ error }) => error)]);
  function colourOf(cell) {
    if (!wrong.has(cell)) return null;
    if (isUnwritten(picture, cell)) return UNWRITTEN_COLOUR;
    const { error } = wrong.get(cell);
    return Number.isFinite(error) ? blend(ERROR_COLOURS, share(error, scale)) : NOT_FINITE_COLOUR;
  }
  return {
    caption: "absolute error",
    colourOf,
    key: scale[1] > 0 && legend(ERROR_COLOURS, scaleEnds(...scale)),
  };
}

function cellAt({ tops, lefts, wrong }, { x, y, box, reach }) {
  const width = box.width / lefts.length;
  const height = box.height / tops.length;
  const under =
    clamp(Math.floor(y / height), 0, tops.length - 1) * lefts.length +
    clamp(Math.floor(x / width), 0, lefts.length - 1);
  if (wrong.has(under)) return under;
  const distance = (cell) =>
    Math.hypot(
      ((cell % lefts.length) + 0.5) * width - x,
      (Math.floor(cell / lefts.length) + 0.5) * height - y,
    );
  const best = nearest([...wrong.keys()], distance);
  return distance(best) <= reach ? best : under;
}

function mapView(picture, select) {
  const { tops, lefts, height, width, against, expected, actual } = picture;
  const scale = valueScale(picture);
  const panels = against
    ? [valuePanel(picture, "expected", scale), valuePanel(picture, "actual", scale), errorPanel(picture)]
    : [valuePanel(picture, "actual", scale)];
  const figures = panels.map(({ caption, colourOf, key }) => {
    const style = `aspect-ratio: ${clamp(width / height, 0.75, 3)}`;
    const map = el(
      "div",
      { class: "map", style },
      painted(picture, caption, colourOf),
      el("i", { class: "ring" }),
    );
    onPoint(map, (point) => select(cellAt(picture, point)));
    return el("figure", {}, el("figcaption", { class: "caption" }, caption), map, key);
  });
  const texts = [...expected, ...actual];
  const keys = [
    texts.some((text) => text !== UNWRITTEN && !Number.isFinite(Number(text))) &&
      el("span", { class: "key not-finite" }, "NaN or infinity"),
    texts.includes(UNWRITTEN) && el("span", { class: "key unwritten" }, "not written by the kernel"),
  ];
  const maps = el(
    "div",
    { class: "maps", style: `--columns: ${lefts.length}; --rows: ${tops.length}` },
    figures,
  );
  function show(cell) {
    maps.style.setProperty("--column", cell % lefts.length);
    maps.style.setProperty("--row", Math.floor(cell / lefts.length));
  }
  return { node: [maps, el("p", { class: "caption" }, keys)], show };
}
