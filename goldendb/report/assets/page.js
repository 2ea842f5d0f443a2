
const $ = (selector) => document.querySelector(selector);
const { runs, groups, diffs, mostPictured } = JSON.parse($("#data").textContent);
const VERDICTS = "error crash timeout fail flaky diff stale slower xpass new xfail skip pass".split(" ");
const ROWS_AT_ONCE = 150; // more are added as the list is scrolled
const byWords = new Intl.Collator("en", { numeric: true }).compare;
const byNumber = (key) => (a, b) => key(a) - key(b);
const byVerdict = byNumber((run) => VERDICTS.indexOf(run.verdict));
const byText = (key) => (a, b) => byWords(a[key] ?? "", b[key] ?? "");
const verdict = (word) => el("span", { class: `verdict ${word}` }, word);

const COLUMNS = [
  { title: "Verdict", width: 6.5, order: byVerdict, cell: (run) => verdict(run.decision || run.verdict) },
  {
    title: "Group",
    width: 5.9,
    order: (a, b) => (a.group ?? 1e9) - (b.group ?? 1e9) || byVerdict(a, b),
    cell: (run) => run.group && `#${run.group}`,
  },
  { title: "Case", kind: "case", order: byText("name"), cell: (run) => el("bdi", { dir: "ltr", title: run.name }, run.name.replace(".case.toml", "")) },
  new Set(runs.map((run) => run.target)).size > 1 && { title: "Target", width: 7.5, order: byText("target"), cell: (run) => run.target },
  { title: "Kind", kind: "kind", width: 7.4, order: byText("kind"), cell: (run) => run.kind },
  { title: "Time", width: 6, order: byNumber((run) => run.seconds ?? -1), cell: (run) => duration(run.seconds) },
].filter(Boolean);

const state = { verdict: null, group: null, column: COLUMNS[1], direction: 1, shown: [], selected: null };
const body = $("#list tbody");
const rowOf = new Map();
runs.sort(byText("name"));

function words(run) {
  const parts = [run.id, run.name, run.target, run.verdict, run.kind, run.decision, run.why, run.how];
  return (run.words ??= parts.flat().join(" ").toLowerCase());
}

function refresh() {
  const terms = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  state.shown = runs
    .filter((run) => (!state.verdict || run.verdict === state.verdict) && (!state.group || run.group === state.group))
    .filter((run) => terms.every((term) => words(run).includes(term)))
    .sort((a, b) => state.direction * state.column.order(a, b));
  for (const button of $("#verdicts").children) button.ariaPressed = button.value === state.verdict;
  for (const button of $("#groups").children) button.ariaPressed = Number(button.value) === state.group;
  COLUMNS.forEach((column, i) => {
    const order = state.direction > 0 ? "ascending" : "descending";
    $("#list thead tr").children[i].ariaSort = column === state.column ? order : null;
  });
  $("#count").textContent = `${whole(state.shown.length)} of ${whole(runs.length)} runs`;
  body.replaceChildren();
  $("#list").scrollTop = 0;
  extendTo(ROWS_AT_ONCE);
  select(state.shown[0]);
}

function extendTo(count) {
  for (const run of state.shown.slice(body.children.length, count)) {
    if (!rowOf.has(run)) {
      const cells = COLUMNS.map((column) => el("td", { class: column.kind ?? "" }, column.cell(run)));
      rowOf.set(run, el("tr", { tabindex: -1, class: run.decision ? "decided" : "" }, cells));
      rowOf.get(run).onclick = () => choose(run);
    }
    body.append(rowOf.get(run));
  }
}

function select(run) {
  if (state.selected) Object.assign(rowOf.get(state.selected), { ariaCurrent: null, tabIndex: -1 });
  state.selected = run;
  $("#detail").replaceChildren(run ? detail(run) : el("p", { class: "dim" }, "No run matches. Esc shows all."));
  $("#detail").scrollTop = 0;
  if (!run) return;
  extendTo(state.shown.indexOf(run) + ROWS_AT_ONCE / 3);
  Object.assign(rowOf.get(run), { ariaCurrent: "true", tabIndex: 0 });
}

// The address then names the run, so that it can be sent to a colleague.
function choose(run) {
  if (!run) return;
  select(run);
  rowOf.get(run).focus({ preventScroll: true });
  rowOf.get(run).scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `#${run.id}`);
}

function command(text, note) {
  const code = el("code", {}, text), button = el("button", { type: "button", "aria-label": `Copy: ${text}` }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // a page served without HTTPS has no clipboard
    }
  };
  return el("div", { class: "command" }, code, el("span", { class: "dim" }, note), button);
}

function commands(run) {
  const group = groups[run.group - 1];
  if (!run.command || run.decision) return command(`goldendb ${group ? "replay" : "show"} ${run.id}`, "");
  const note = run.command.endsWith("--force") ? "although it failed a check" : "this run";
  return [command(run.command, note), group.command && group.waiting > 1 && command(group.command, `all ${whole(group.waiting)}`)];
}

function sourceDiff(lines) {
  const kind = (line) => (/^(@@|--- |\+\+\+ )/.test(line) ? "dim" : { "+": "added", "-": "removed" }[line[0]] ?? "");
  return el("pre", { tabindex: 0 }, lines.map((line) => el("span", { class: kind(line) }, line)));
}

function detail(run) {
  const facts = (label, texts, kind = "") =>
    texts?.length ? [el("dt", {}, label), ...texts.map((text, i) => el("dd", { class: i ? "" : kind }, text))] : [];
  const heading = (title, note) => el("h3", {}, `${title} `, el("span", {}, note));
  const layer = ([name, change, note]) =>
    el("tr", { class: change }, el("th", { scope: "row" }, name), el("td", {}, change), el("td", {}, note));
  const timed = run.history.seconds.length;
  return el(
    "article",
    {},
    el("h2", {}, verdict(run.verdict), " ", run.name),
    el("p", { class: "dim" }, [run.id, run.target, duration(run.seconds), run.decision].filter(Boolean).join(" · ")),
    el(
      "dl",
      {},
      [facts("Why", run.why, "lead"), facts("How", run.how, "lead"), facts("What", run.messages)],
      [facts("Speed", run.speed), facts("Try", run.advice)],
    ),
    commands(run),
    run.pictures === null && el("p", { class: "dim" }, `Only the ${mostPictured} worst runs have pictures.`),
    (run.pictures ?? []).map((picture) =>
      el("section", {}, heading(picture.title, picture.type), picture.form === "line" ? lines(picture) : maps(picture)),
    ),
    run.diff > 0 && [heading("Source", "against the golden"), sourceDiff(diffs[run.diff])],
    timed > 1 && [heading("Time", `the last ${timed} runs`), timeline(run.history)],
    run.layers?.length > 0 && [heading("Layer by layer"), el("table", { class: "layers" }, run.layers.map(layer))],
  );
}

function toggle(key, value, ...children) {
  const button = el("button", { type: "button", value }, children);
  button.onclick = () => {
    Object.assign(state, { verdict: null, group: null, [key]: state[key] === value ? null : value });
    refresh();
  };
  return button;
}

for (const word of VERDICTS) {
  const count = runs.filter((run) => run.verdict === word).length;
  if (count) $("#verdicts").append(toggle("verdict", word, `${whole(count)} `, verdict(word)));
}
for (const group of groups) {
  const decided = group.count - group.waiting;
  const cause = [group.cause, decided && `${whole(decided)} decided`].filter(Boolean).map((text) => ` · ${text}`);
  const parts = [
    el("span", { class: "dim" }, `#${group.number}`),
    el("span", {}, `${whole(group.count)} `, verdict(group.verdict)),
    el("span", {}, el("b", {}, group.kind), cause),
  ];
  $("#groups").append(toggle("group", group.number, parts));
}
$("#groups").hidden = !groups.length;
for (const column of COLUMNS) {
  const button = el("button", { type: "button" }, column.title);
  button.onclick = () => {
    Object.assign(state, { column, direction: state.column === column ? -state.direction : 1 });
    refresh();
  };
  const attributes = { scope: "col", style: column.width ? `width: ${column.width}em` : "" };
  $("#list thead tr").append(el("th", { ...attributes, class: column.kind ?? "" }, button));
}

$("#search").oninput = refresh;
$("#list").onscroll = ({ target }) => {
  if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) extendTo(body.children.length + ROWS_AT_ONCE);
};
$("#theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

const move = (step) => choose(state.shown[state.shown.indexOf(state.selected) + step]);
const showOnly = (group) => {
  Object.assign(state, { verdict: null, group });
  $("#search").value = "";
  refresh();
  choose(state.selected);
};
const EVERYWHERE = {
  j: () => move(1),
  k: () => move(-1),
  g: () => showOnly(state.group === groups.length || !groups.length ? null : (state.group ?? 0) + 1),
  c: () => $("#detail .command button")?.click(),
  "/": () => $("#search").focus(),
  Escape: () => showOnly(null),
};
const IN_LIST = {
  ...EVERYWHERE,
  ArrowDown: EVERYWHERE.j,
  ArrowUp: EVERYWHERE.k,
  Home: () => choose(state.shown[0]),
  End: () => choose(state.shown.at(-1)),
  Enter: () => $("#detail").focus(),
};
const IN_DETAIL = { ...EVERYWHERE, Escape: () => choose(state.selected) };
const IN_SEARCH = { Enter: IN_DETAIL.Escape, ArrowDown: IN_DETAIL.Escape, Escape: EVERYWHERE.Escape };

document.onkeydown = (event) => {
  const { target } = event, isInList = target === document.body || target.closest("#list tbody");
  const keys = target.id === "search" ? IN_SEARCH : target.closest("#detail") ? IN_DETAIL : isInList ? IN_LIST : EVERYWHERE;
  if (keys[event.key] && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    keys[event.key]();
  }
};

function followAddress() {
  const named = runs.find((run) => location.hash === `#${run.id}`);
  if (named && !state.shown.includes(named)) showOnly(null);
  choose(named);
}
onhashchange = followAddress;
refresh();
followAddress();
