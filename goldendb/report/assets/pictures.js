// A buffer's picture, with the values that can be read from it. A picture is a grid of cells, and a
// line has one row. Where there is nothing to compare with, its wrong values are the MISSING ones.

const UNWRITTEN = "unwritten";
const MISSING = "NaN, infinite or unwritten";
const FEW_LISTED = 8; // a table of no more wrong values than this starts open
const LABELS = {
  golden: {
    expected: standard.label,
    actual: "this run",
    title: `against ${standard.phrase}`,
    fault: `differs from ${standard.phrase}`,
  },
  expected: {
    expected: "expected",
    actual: "this run",
    title: "against its expectation",
    fault: "differs from its expectation",
  },
  "first launch": {
    expected: "first launch",
    actual: "later launch",
    title: "between two launches",
    fault: "differs between two launches",
  },
  null: { actual: "this run", title: "of this run alone", fault: `has values that are ${MISSING}` },
};

async function unpackPictures(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(inflated).json()).map(readPicture);
}

// Values stay text, so that no digit is lost. An expected value is left out where it equals the actual one.
function readPicture(data) {
  const split = (text) => text.replaceAll("inf", "Infinity").replaceAll("nan", "NaN").split(" ");
  const numbers = (key) => split(data.wrong[key]).filter(Boolean).map(Number);
  const [cells, positions, counts, errors] = ["cells", "positions", "counts", "errors"].map(numbers);
  const wrong = (i) => ({ position: positions[i], count: counts[i], error: errors[i] });
  const actual = split(data.actual);
  return {
    ...data,
    actual,
    expected: split(data.expected).map((text, i) => text || actual[i]),
    wrong: new Map(cells.map((cell, i) => [cell, wrong(i)])),
    labels: LABELS[data.against],
  };
}

// The flat positions of the numbers at a cell's first and last corner.
function cornersOf({ tops, lefts, height, width, channels }, cell) {
  const row = Math.floor(cell / lefts.length);
  const column = cell % lefts.length;
  const bottom = tops[row + 1] ?? height;
  const right = lefts[column + 1] ?? width;
  return [(tops[row] * width + lefts[column]) * channels, ((bottom - 1) * width + right) * channels - 1];
}

const positionIn = (picture, cell) => picture.wrong.get(cell)?.position ?? cornersOf(picture, cell)[0];
const pixelIn = (picture, side, cell) =>
  picture[side].slice(cell * picture.channels, (cell + 1) * picture.channels);

// Such as `y[3, 4]` or `bodies[7].position[2]`.
function indexOf({ name, shape, field, inner }, position) {
  const index = [];
  for (const extent of [...shape, ...inner].reverse()) {
    index.unshift(position % extent);
    position = Math.floor(position / extent);
  }
  const bracketed = (some) => (some.length ? `[${some.join(", ")}]` : "");
  return name + bracketed(index.slice(0, shape.length)) + field + bracketed(index.slice(shape.length));
}

const sidesOf = (picture) => (picture.against ? ["expected", "actual"] : ["actual"]);

const valuesIn = (picture, cell) =>
  sidesOf(picture).map((side) => pixelIn(picture, side, cell)[positionIn(picture, cell) % picture.channels]);
const isUnwritten = (picture, cell) => valuesIn(picture, cell).includes(UNWRITTEN);

function judgement(wrong, [expected, actual]) {
  if (!wrong) return expected === actual ? "the same" : "within the tolerance";
  const hasSize = wrong.error > 0 && Number.isFinite(wrong.error);
  return el("b", { class: "error" }, hasSize ? `off by ${rounded(wrong.error, 6)}` : "wrong");
}

// The value that a cell shows.
function cellValue(picture, cell) {
  const position = positionIn(picture, cell);
  const values = valuesIn(picture, cell);
  const labelled = sidesOf(picture).map((side, i) => `${picture.labels[side]} ${values[i]}`);
  const ending = picture.against && [", ", judgement(picture.wrong.get(cell), values)];
  return el(
    "p",
    { class: "value" },
    el("b", {}, indexOf(picture, position)),
    ": ",
    labelled.join(", "),
    ending,
  );
}

const howMany = (count) => `${whole(count)} ${count === 1 ? "is" : "are"}`;

// The other values that a cell stands for.
function cellExtent(picture, cell) {
  const [first, last] = cornersOf(picture, cell).map((position) => indexOf(picture, position));
  if (first === last) return "";
  const span = `in the ${picture.form === "line" ? "range" : "block"} from ${first} to ${last}`;
  const count = picture.wrong.get(cell)?.count;
  if (!count) return `It stands for the values ${span}${picture.against ? ", of which none is wrong" : ""}.`;
  if (!picture.against) return `Of the values ${span}, ${howMany(count)} ${MISSING}.`;
  return `It is ${count > 1 ? `the worst of ${whole(count)} wrong values` : "the only wrong value"} ${span}.`;
}

function describeCell(picture, cell) {
  const pixel = (side) => `${picture.labels[side]} (${pixelIn(picture, side, cell).join(", ")})`;
  const pixels = picture.channels > 1 && ` Its pixel: ${sidesOf(picture).map(pixel).join(", ")}.`;
  return [cellValue(picture, cell), note(cellExtent(picture, cell), pixels)];
}

function drawingNote(picture) {
  const { form, field, against, wrong, notDrawn, height, width, size, channels } = picture;
  const dimensions = [...picture.shape, ...picture.inner].filter((extent) => extent > 1).length;
  const cells = picture.tops.length * picture.lefts.length;
  const unit = form === "line" ? "point" : "cell";
  const preferred = against ? "its worst error" : `a value that is ${MISSING}`;
  const shown = `${against || wrong.size ? `${preferred}, or else ` : ""}its first value`;
  const marked = [...wrong.values()].reduce((sum, { count }) => sum + count, 0);
  const sentences = [
    !against && marked > 0 && `Of these values, ${howMany(marked)} ${MISSING}.`,
    form !== "line" && `The picture has ${counted(height, "row")} and ${counted(width, "column")}.`,
    form === "map" && dimensions > 2 && "Its rows run through every index but the last.",
    cells * channels < size &&
      `The ${whole(size)} values are drawn as ${counted(cells, unit)}, each of which shows ${shown}.`,
    channels === 4 && "The fourth channel is not part of the colour.",
    picture.isSorted && `${picture.name} is unordered, so the indices count its sorted elements.`,
    picture.hasUnwrittenAsZero && "The elements that the kernel did not write count as 0 here.",
    field && `This picture shows only the field ${field}.`,
    notDrawn?.length > 0 &&
      `There are also ${against ? "wrong" : MISSING} values in ${notDrawn.join(", ")}, which are not drawn.`,
  ];
  return note(sentences.filter(Boolean).join(" "));
}

function wrongValues({ name, listed, count, labels }, run) {
  const value = (text, hex) => el("td", {}, text, " ", el("span", { class: "dim" }, hex));
  const row = ([place, expected, actual, expectedHex, actualHex]) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name + place),
      value(expected, expectedHex),
      value(actual, actualHex),
    );
  const isWhole = listed.length === count;
  const title = isWhole
    ? counted(count, "wrong value")
    : `The first ${listed.length} of ${whole(count)} wrong values`;
  const table = el(
    "table",
    { class: "values" },
    headerRow(["index", labels.expected, labels.actual]),
    el("tbody", {}, listed.map(row)),
  );
  return [
    el(
      "details",
      count <= FEW_LISTED ? { open: "" } : {},
      el("summary", {}, title),
      el("div", { class: "scroller", tabindex: 0 }, table),
    ),
    !isWhole && [
      note("The page does not list them all, but this command does:"),
      command(goldendb(`diff ${shortId(run)} -n ${count}`)),
    ],
  ];
}

function pictureSection(picture, run) {
  const { tops, lefts, wrong, against, labels } = picture;
  const wrongCells = [...wrong.keys()];
  const view = (picture.form === "line" ? lineView : mapView)(picture, select);
  const readout = el("div", { class: "readout", role: "status" });
  let current;
  function select(cell) {
    if (cell === current) return;
    view.show((current = cell));
    readout.replaceChildren(...describeCell(picture, cell));
  }
  function step(down, across) {
    const row = clamp(Math.floor(current / lefts.length) + down, 0, tops.length - 1);
    select(row * lefts.length + clamp((current % lefts.length) + across, 0, lefts.length - 1));
  }
  const next = () => select(wrongCells.find((cell) => cell > current) ?? wrongCells[0] ?? current);
  const previous = () =>
    select(wrongCells.findLast((cell) => cell < current) ?? wrongCells.at(-1) ?? current);
  const keys = { ArrowLeft: () => step(0, -1), ArrowRight: () => step(0, 1), n: next, p: previous };
  if (tops.length > 1) Object.assign(keys, { ArrowUp: () => step(-1, 0), ArrowDown: () => step(1, 0) });

  const title = picture.name + picture.field;
  const figure = el(
    "div",
    { class: "figure", role: "group", "aria-label": `${title} ${labels.title}`, tabindex: 0 },
    view.node,
  );
  figure.onkeydown = (event) => dispatch(event, keys);
  const stepper = (sign, action, label) => button(sign, action, { "aria-label": label, title: label });
  const steppers = wrong.size > 0 && [
    stepper("‹", previous, "Previous wrong value (p)"),
    stepper("›", next, "Next wrong value (n)"),
  ];
  select(nearest(wrongCells, (cell) => -wrong.get(cell).error) ?? 0);
  return el(
    "section",
    { class: "picture" },
    heading(`${title} ${labels.title}`, picture.type),
    el("div", {}, figure, el("div", { class: "reader" }, readout, steppers)),
    drawingNote(picture),
    against && picture.isFirst && wrongValues(picture, run),
  );
}

// A buffer that differs from its golden often differs from its expectation in the same way, so that
// picture starts folded. So do those of a struct's further fields.
function pictureSections(found, run) {
  return found.map((picture) => {
    const section = pictureSection(picture, run);
    const isRepeat =
      picture.against === "expected" &&
      found.some(({ name, against }) => name === picture.name && against === "golden");
    if (picture.isFirst && !isRepeat) return section;
    const summary = `${picture.name}${picture.field} also ${picture.labels.fault}`;
    return el("details", {}, el("summary", {}, summary), section);
  });
}

function pictures(run) {
  const show = command(goldendb(run.how?.length ? `diff ${shortId(run)}` : `show ${shortId(run)}`));
  if (run.unreadable) return note(`Its stored data cannot be read: ${run.unreadable}`);
  if (run.pictures === undefined) {
    return run.group && [note("To keep the page small, this run has no pictures. To see its values:"), show];
  }
  if (!run.pictures) return null;
  const node = el("div", { "aria-busy": true });
  const missing = run.notPictured.length > 0 && [
    note(`The page has no room for more pictures, of ${run.notPictured.join(", ")}. To see those values:`),
    show,
  ];
  unpackPictures(run.pictures).then((found) =>
    filled(node, { "aria-busy": false }, [pictureSections(found, run), missing]),
  );
  return node;
}
