// A buffer's picture, with the values that can be read from it. A picture is a grid of cells, and a line has one row.

const UNWRITTEN = "unwritten";
const FEW_LISTED = 8; // a table of no more wrong values than this starts open
const LABELS = {
  golden: { expected: "golden", actual: "this run", title: "against its golden" },
  expected: { expected: "expected", actual: "this run", title: "against its expectation" },
  "first launch": { expected: "first launch", actual: "later launch", title: "between two launches" },
  null: { actual: "this run", title: "of this run alone" },
};

async function unpackPictures(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(inflated).json()).map(readPicture);
}

// Values stay text, so that no digit is lost. An expected value is left out where it equals the actual one.
function readPicture(data) {
  const split = (text) => text.replaceAll("inf", "Infinity").replaceAll("nan", "NaN").split(" ");
  const { cells, positions, counts, errors } = data.wrong, actual = split(data.actual);
  const wrong = (i) => ({ position: positions[i], count: counts[i], error: Number(errors[i].replace("inf", "Infinity")) });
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
  const row = Math.floor(cell / lefts.length), column = cell % lefts.length;
  const bottom = tops[row + 1] ?? height, right = lefts[column + 1] ?? width;
  return [(tops[row] * width + lefts[column]) * channels, ((bottom - 1) * width + right) * channels - 1];
}

const positionIn = (picture, cell) => picture.wrong.get(cell)?.position ?? cornersOf(picture, cell)[0];
const pixelIn = (picture, side, cell) => picture[side].slice(cell * picture.channels, (cell + 1) * picture.channels);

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

function describeCell(picture, cell) {
  const { against, labels, channels } = picture, wrong = picture.wrong.get(cell), position = positionIn(picture, cell);
  const sides = against ? ["expected", "actual"] : ["actual"];
  const valueIn = (side) => pixelIn(picture, side, cell)[position % channels];
  const values = sides.map((side) => `${labels[side]} ${valueIn(side)}`);
  const isSized = wrong?.error > 0 && Number.isFinite(wrong.error);
  const fault = wrong && el("b", { class: "error" }, isSized ? `off by ${rounded(wrong.error, 6)}` : "wrong");
  const judgement = fault ?? (valueIn("expected") === valueIn("actual") ? "the same" : "within the tolerance");
  const pixels = sides.map((side) => `${labels[side]} (${pixelIn(picture, side, cell).join(", ")})`);
  const [first, last] = cornersOf(picture, cell);
  const span = `in the ${picture.form === "line" ? "range" : "block"} from ${indexOf(picture, first)} to ${indexOf(picture, last)}`;
  const among = wrong
    ? `It is ${wrong.count > 1 ? `the worst of ${whole(wrong.count)} wrong values` : "the only wrong value"} ${span}.`
    : `It stands for the values ${span}${against ? ", of which none is wrong" : ""}.`;
  return [
    el("p", { class: "value" }, el("b", {}, indexOf(picture, position)), `: ${values.join(", ")}`, against && [", ", judgement]),
    note(first < last && among, channels > 1 && ` Its pixel: ${pixels.join(", ")}.`),
  ];
}

function drawingNote({ form, name, shape, inner, field, otherFields, tops, lefts, height, width, size, channels, against, isSorted }) {
  const cells = tops.length * lefts.length, unit = form === "line" ? "point" : "cell";
  const sentences = [
    form !== "line" && `The picture has ${counted(height, "row")} and ${counted(width, "column")}.`,
    form === "map" && [...shape, ...inner].filter((extent) => extent > 1).length > 2 && "Its rows run through every index but the last.",
    cells * channels < size &&
      `${counted(size, "value")} are drawn as ${counted(cells, unit)}, and each ${unit} shows ${against ? "its worst error, or else " : ""}its first value.`,
    channels === 4 && "The fourth channel is not part of the colour.",
    isSorted && `${name} is unordered, so the indices count its sorted elements.`,
    field && `Only the field ${field} is drawn.`,
    otherFields.length > 0 && `There are also wrong values in ${otherFields.join(", ")}.`,
  ];
  return note(sentences.filter(Boolean).join(" "));
}

function wrongValues({ name, listed, count, labels }, run) {
  const value = (text, hex) => el("td", {}, text, " ", el("span", { class: "dim" }, hex));
  const row = ([place, expected, actual, expectedHex, actualHex]) =>
    el("tr", {}, el("th", { scope: "row" }, name + place), value(expected, expectedHex), value(actual, actualHex));
  const isWhole = listed.length === count;
  const title = isWhole ? counted(count, "wrong value") : `The first ${listed.length} of ${whole(count)} wrong values`;
  const table = el("table", { class: "values" }, headerRow(["index", labels.expected, labels.actual]), el("tbody", {}, listed.map(row)));
  return [
    el("details", count <= FEW_LISTED ? { open: "" } : {}, el("summary", {}, title), el("div", { class: "scroller", tabindex: 0 }, table)),
    !isWhole && [note("The page does not list them all, but this command does:"), command(goldendb(`diff ${shortId(run)} -n ${count}`))],
  ];
}

function pictureSection(picture, run) {
  const { tops, lefts, wrong, against, labels } = picture, wrongCells = [...wrong.keys()];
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
  const previous = () => select(wrongCells.findLast((cell) => cell < current) ?? wrongCells.at(-1) ?? current);
  const keys = { ArrowLeft: () => step(0, -1), ArrowRight: () => step(0, 1), n: next, p: previous };
  if (tops.length > 1) Object.assign(keys, { ArrowUp: () => step(-1, 0), ArrowDown: () => step(1, 0) });

  const title = picture.name + picture.field;
  const figure = el("div", { class: "figure", role: "group", "aria-label": `${title} ${labels.title}`, tabindex: 0 }, view.node);
  figure.onkeydown = (event) => dispatch(event, keys);
  const stepper = (sign, action, label) => button(sign, action, { "aria-label": label, title: label });
  const steppers = wrong.size > 0 && [stepper("‹", previous, "Previous wrong value (p)"), stepper("›", next, "Next wrong value (n)")];
  select(nearest(wrongCells, (cell) => -wrong.get(cell).error) ?? 0);
  return el(
    "section",
    { class: "picture" },
    heading(`${title} ${labels.title}`, picture.type),
    el("div", {}, figure, el("div", { class: "reader" }, readout, steppers)),
    drawingNote(picture),
    against && wrongValues(picture, run),
  );
}

// A buffer that differs from its golden often misses its expectation in the same way, so that picture starts folded.
function pictureSections(found, run) {
  return found.map((picture) => {
    const section = pictureSection(picture, run);
    const isRepeat = picture.against === "expected" && found.some(({ name, against }) => name === picture.name && against === "golden");
    return isRepeat ? el("details", {}, el("summary", {}, `${picture.name} also misses its expectation`), section) : section;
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
  const missing = run.notPictured.length > 0 && [note(`The page has no room for more pictures, of ${run.notPictured.join(", ")}. To see those values:`), show];
  unpackPictures(run.pictures).then((found) => filled(node, { "aria-busy": false }, [pictureSections(found, run), missing]));
  return node;
}
