// One run in full: its diagnosis, its commands, and the evidence.

// A compiler points at a column, so text of several lines gets a fixed width, and the code that it
// quotes does not wrap.
function message(text) {
  const lines = text.split("\n");
  const isCode = (i) => /^[\s^~]/.test(lines[i]) || lines[i + 1]?.includes("^");
  const row = (line, i) => el("span", { class: isCode(i) ? "" : "prose" }, line);
  return lines.length > 1 ? el("pre", { class: "log", tabindex: 0 }, lines.map(row)) : text;
}

function facts(run) {
  const entry = (label, texts = [], kind = "") =>
    texts.length > 0 && [
      el("dt", {}, label),
      texts.map((text, i) => el("dd", { class: i ? "" : kind }, message(text))),
    ];
  const entries = [entry("Why", run.why, "lead"), entry("How", run.how, "lead"), entry("What", run.messages)];
  return el("dl", {}, entries, entry("Speed", run.speed), entry("Try", run.advice));
}

function runCommand(run) {
  if (run.command && !run.decision)
    return command(run.command, run.failedCheck ? "although it failed a check" : "this run");
  const group = groups[run.group - 1];
  const isSaidOfGroup = group?.leftOut.length === 1 && !group.approvable;
  return [
    run.obstacle && !isSaidOfGroup && note(`This run has no command to approve it, because ${run.obstacle}.`),
    command(goldendb(`${run.canReplay ? "replay" : "show"} ${shortId(run)}`)),
  ];
}

// The count is of the runs that the command really approves.
function groupCommand(run) {
  const group = groups[run.group - 1];
  if (!group?.waiting || (group.waiting === 1 && group.approvable && !run.decision)) return null;
  const { number, approvable, waiting, leftOut } = group;
  const reasons = leftOut.map(
    ([reason, count]) =>
      `${counted(count, "run")} ${count === 1 ? "is left out" : "are left out, each"} because ${reason}.`,
  );
  if (!approvable) return note(`Group ${number} has no command to approve it. `, reasons.join(" "));
  const extent =
    approvable === waiting ? `all ${whole(waiting)}` : `${whole(approvable)} of ${whole(waiting)}`;
  const remark =
    extent + (waiting < group.count ? " still waiting" : "") + (run.isLeftOut ? ", but not this run" : "");
  return [command(group.command, remark), reasons.length > 0 && note(reasons.join(" "))];
}

function groupWarning(run) {
  const warning = groups[run.group - 1]?.warning;
  return warning && note(`Note: ${warning}.`);
}

function layerTable({ layers, comparedWith }) {
  const row = ([name, change, remark]) =>
    el("tr", { class: change }, el("th", { scope: "row" }, name), el("td", {}, change), el("td", {}, remark));
  return (
    layers?.length > 0 && [
      heading("Layer by layer", `against ${comparedWith}`),
      el("table", { class: "layers" }, layers.map(row)),
    ]
  );
}

function detail(run) {
  const timed = run.history.seconds.length;
  const period =
    run.seconds == null ? `of ${timed} earlier runs. This one was not timed` : `of the last ${timed} runs`;
  const about = [
    shortId(run),
    run.target,
    duration(run.seconds),
    run.group && `group ${run.group}`,
    run.decision,
  ];
  return el(
    "article",
    {},
    el("h2", {}, verdict(run.verdict), " ", breakable(run.name)),
    el("p", { class: "dim" }, about.filter(Boolean).join(" · ")),
    facts(run),
    sanitizerReports(run),
    groupWarning(run),
    el("div", { class: "commands" }, runCommand(run), groupCommand(run)),
    pictures(run),
    sourceEdits(run),
    launches(run),
    timed > 1 && [heading("Time", period), timeline(run.history)],
    layerTable(run),
  );
}

function ciInstructions({ file, commands }) {
  const text = file
    ? `The commands on this page need the job's database, ${file}, which the job must keep as an artifact. ` +
      "Download it, and merge it in a checkout of the same branch. " +
      "A database holds executable code, so merge only one that you trust."
    : "The commands on this page need the shared database that the job used. " +
      "Give its URL with --db, or in GOLDENDB_DB.";
  return [
    el("summary", {}, "This page was written in CI. How to get its database"),
    el("p", {}, text),
    commands.map((line) => command(line)),
  ];
}
