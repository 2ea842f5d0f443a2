// The verdicts, the groups and the table of runs.

const ROWS_AT_ONCE = 150; // more are added as the list is scrolled
const COLUMNS = [
  {
    key: "verdict",
    title: "Verdict",
    cell: (run) => [verdict(run.decision || run.verdict), run.hasWarning && el("div", {}, verdict(WARNING))],
  },
  { key: "group", title: "Group", cell: (run) => run.group && `#${run.group}` },
  { key: "case", title: "Case", cell: (run) => breakable(shortName(run)) },
  new Set(runs.map((run) => run.target)).size > 1 && {
    key: "target",
    title: "Target",
    cell: (run) => breakable(run.target),
  },
  { key: "kind", title: "Kind", cell: (run) => run.kind },
  { key: "time", title: "Time", cell: (run) => duration(run.seconds) },
].filter(Boolean);

const rows = new Map();
let listed = [];

function rowOf(run) {
  if (!rows.has(run)) {
    const cells = COLUMNS.map(({ key, cell }) => el("td", { class: `column-${key}` }, cell(run)));
    rows.set(run, el("tr", { tabindex: -1, class: run.decision ? "decided" : "" }, cells));
    rows.get(run).onclick = () => openRun(run);
  }
  return rows.get(run);
}

function extendList(count) {
  const body = $("#list tbody");
  body.append(...listed.slice(body.children.length, count).map(rowOf));
}

function filterButton(key, value, children) {
  return button(children, () => filterBy(view[key] === value ? {} : { [key]: value }), { value });
}

function groupButton({ number, verdict: word, kind, cause, count, waiting }) {
  const remarks = [cause, waiting < count && `${whole(count - waiting)} decided`].filter(Boolean);
  return filterButton("group", String(number), [
    el("span", { class: "dim" }, `#${number}`),
    el("span", {}, `${whole(count)} `, verdict(word)),
    el(
      "span",
      {},
      el("b", {}, kind),
      remarks.map((text) => ` · ${text}`),
    ),
  ]);
}

function buildList() {
  for (const word of [...VERDICTS, WARNING]) {
    const count = runs.filter((run) => hasVerdict(run, word)).length;
    if (count) $("#verdicts").append(filterButton("verdict", word, [`${whole(count)} `, verdict(word)]));
  }
  $("#groups").append(...groups.map(groupButton));
  $("#groups").hidden = !groups.length;
  for (const { key, title } of COLUMNS) {
    const sort = () => navigate({ sort: view.sort === key ? `-${key}` : key, run: "" });
    $("#list thead tr").append(el("th", { scope: "col", class: `column-${key}` }, button(title, sort)));
  }
  const atEnd = ([{ isIntersecting }]) =>
    isIntersecting && extendList($("#list tbody").children.length + ROWS_AT_ONCE);
  new IntersectionObserver(atEnd).observe($("#end"));
}

function showList(view, shown) {
  for (const node of $("#verdicts").children) node.ariaPressed = node.value === view.verdict;
  for (const node of $("#groups").children) node.ariaPressed = node.value === view.group;
  for (const { key } of COLUMNS) {
    $(`#list th.column-${key}`).ariaSort =
      view.sort === key ? "ascending" : view.sort === `-${key}` ? "descending" : null;
  }
  if ($("#search").value !== view.search) $("#search").value = view.search;
  $("#count").textContent = `${whole(shown.length)} of ${counted(runs.length, "run")}`;
  $("#empty").hidden = shown.length > 0;
  if (shown.length === listed.length && shown.every((run, i) => run === listed[i])) return;
  listed = shown;
  $("#list tbody").replaceChildren();
  $("#list").scrollTop = 0;
  extendList(ROWS_AT_ONCE);
}

// Marks a run and its group, and keeps both in sight.
function markInList(run) {
  for (const row of rows.values())
    if (row.ariaCurrent) Object.assign(row, { ariaCurrent: null, tabIndex: -1 });
  for (const node of $("#groups").children)
    node.ariaCurrent = node.value === String(run?.group) ? "true" : null;
  const first = run ?? listed[0];
  if (first) rowOf(first).tabIndex = 0;
  if (run) rowOf(run).ariaCurrent = "true";
  extendList(listed.indexOf(run) + ROWS_AT_ONCE / 3);
  scrollWithin($("#groups"), $('#groups [aria-pressed="true"], #groups [aria-current]'));
  scrollWithin($("#list"), run && rowOf(run));
}

// Unlike scrollIntoView, this leaves the window and the keyboard's starting point where they are.
function scrollWithin(pane, node) {
  if (!node) return;
  const outer = pane.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  const margin = parseFloat(getComputedStyle(pane).scrollPaddingTop);
  pane.scrollTop += Math.min(inner.top - outer.top - margin, Math.max(inner.bottom - outer.bottom + 4, 0));
}
