// Source code: the edits since a golden, and the lines that a sanitizer names.

const isFileHeader = (lines, i) => lines[i].startsWith("--- ") && lines[i + 1]?.startsWith("+++ ");

function lineKinds(lines) {
  return lines.map((line, i) => {
    if (line.startsWith("@@") || isFileHeader(lines, i) || (i > 0 && isFileHeader(lines, i - 1)))
      return "dim";
    return { "+": "added", "-": "removed" }[line[0]] ?? "";
  });
}

// Where some lines were replaced by as many others, maps each one's number to that of its counterpart.
function counterparts(kinds) {
  const found = new Map();
  const letters = kinds.map((kind) => ({ removed: "r", added: "a" })[kind] ?? " ").join("");
  for (const { 1: removed, 2: added, index } of letters.matchAll(/(r+)(a+)/g)) {
    if (removed.length !== added.length) continue;
    for (let i = index; i < index + added.length; i++)
      found.set(i, i + added.length).set(i + added.length, i);
  }
  return found;
}

// A line of a diff, with a mark around the words that its counterpart lacks.
function withEditMarked(line, counterpart) {
  const [words, others] = [line, counterpart].map((text) => text.slice(1).match(/\w+|\s+|[^]/gu) ?? []);
  const most = Math.min(words.length, others.length);
  let head = 0;
  let tail = 0;
  while (head < most && words[head] === others[head]) head++;
  while (head + tail < most && words.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const edit = words.slice(head, words.length - tail).join("");
  return [
    line[0],
    words.slice(0, head).join(""),
    edit && el("mark", {}, edit),
    words.slice(words.length - tail).join(""),
  ];
}

function diffBlock({ lines, isWhole }, commandWords) {
  const kinds = lineKinds(lines);
  const pairs = counterparts(kinds);
  const row = (line, i) =>
    el(
      "span",
      { class: `line ${kinds[i]}` },
      pairs.has(i) ? withEditMarked(line, lines[pairs.get(i)]) : line,
    );
  return [
    el("pre", { class: "source" }, lines.map(row)),
    !isWhole && [
      note("The page holds only a part of this diff. To see all of it:"),
      command(goldendb(commandWords)),
    ],
  ];
}

function sourceEdits(run) {
  if (!run.diff && !run.allEdits) return null;
  const explain = `explain ${shortId(run)}`;
  return el(
    "section",
    { class: "edits" },
    heading("Source", `against ${run.comparedWith}`),
    run.diff > 0 && diffBlock(diffs[run.diff], explain),
    run.allEdits > 0 && [
      note("Edits to code that this kernel does not use are left out."),
      el(
        "details",
        {},
        el("summary", {}, "All edits"),
        diffBlock(diffs[run.allEdits], `${explain} --all-edits`),
      ),
    ],
  );
}

function excerpt({ path, lines }) {
  const row = ([number, text, isNamed], i) => [
    i > 0 && lines[i - 1][0] < number - 1 && el("span", { class: "line dim" }, "…"),
    el(
      "span",
      { class: `line numbered ${isNamed ? "named" : ""}` },
      el("span", { class: "number" }, `${number} `),
      text,
    ),
  ];
  return el("pre", { class: "source" }, el("span", { class: "line dim" }, path), lines.map(row));
}

function sanitizerReports({ sanitizer, excerpts }) {
  const report = ({ verdict: word, message }, i) =>
    el("div", { class: "report" }, el("p", {}, verdict(word), " ", message), excerpts?.[i]?.map(excerpt));
  return (
    sanitizer.length > 0 &&
    el(
      "section",
      { class: "sanitizer" },
      heading("Sanitizer", counted(sanitizer.length, "report")),
      sanitizer.map(report),
    )
  );
}
