// Navigation and the keyboard. Every change goes through the address, so the two cannot disagree.

// A narrow window shows either the list or one run. It shows the run when the address names one.
const narrow = matchMedia("(max-width: 900px)");
let view, selected, lastGesture;

function missingRun(prefix, matches) {
  if (!matches.length) return el("p", { role: "alert" }, `The run ${prefix} is not in this batch.`);
  const link = (run) => el("li", {}, el("a", { href: `#${run.id}` }, shortId(run)), " ", run.name);
  return [
    el("p", { role: "alert" }, `The ids of ${whole(matches.length)} runs start with ${prefix}.`),
    el("ul", {}, matches.map(link)),
  ];
}

function show(wanted) {
  const matches = runsNamed(wanted.run);
  const named = matches.length === 1 ? matches[0] : undefined;
  view = wanted;
  let shown = runsIn(view);
  if (named && !shown.includes(named)) shown = runsIn((view = { ...view, ...NO_FILTER }));
  const run = view.run ? named : shown[0];
  document.body.classList.toggle("reading", Boolean(view.run));
  showList(view, shown);
  markInList(run);
  if (run && run === selected) return;
  selected = run;
  const content = run
    ? detail(run)
    : view.run
      ? missingRun(view.run, matches)
      : el("p", { class: "dim" }, "No run matches.");
  $("#run").replaceChildren(...[content].flat());
  $("#detail").scrollTop = 0;
}

// A gesture that repeats, such as typing, makes one entry in the browser's history.
function navigate(changes, gesture) {
  show({ ...view, ...changes });
  if (selected && !view.run && !narrow.matches) view.run = shortId(selected);
  if (hashOf(view) === (location.hash || "#")) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", hashOf(view));
  lastGesture = gesture;
}

// A filter replaces the one before it, so that a search looks through the whole batch.
const filterBy = (filter, gesture) => navigate({ ...NO_FILTER, ...filter, run: "" }, gesture);

function openRun(run, gesture) {
  if (!run) return;
  navigate({ run: shortId(run) }, gesture);
  if (!narrow.matches) return rowOf(run).focus({ preventScroll: true });
  $("#detail").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function returnToList() {
  const run = selected ?? listed[0];
  if (narrow.matches) navigate({ run: "" });
  if (!run) return;
  markInList(narrow.matches ? run : selected);
  rowOf(run).focus();
}

const move = (step) => openRun(listed[listed.indexOf(selected) + step], "step");

function filterByKey(filter) {
  filterBy(filter, "group");
  returnToList();
}

function nextGroup(step) {
  const count = groups.length + 1;
  const number = ((Number(view.group) || 0) + step + count) % count;
  filterByKey(number ? { group: String(number) } : {});
}

function enterDetail(row) {
  openRun(listed.find((run) => rows.get(run) === row) ?? selected);
  $("#detail").focus({ preventScroll: true });
}

const EVERYWHERE = {
  j: () => move(1),
  k: () => move(-1),
  g: () => nextGroup(1),
  G: () => nextGroup(-1),
  v: () => $("#detail .figure")?.focus(),
  c: () => $("#detail .commands button")?.click(),
  "/": () => {
    returnToList();
    $("#search").focus();
  },
  Escape: () => filterByKey({}),
};
const IN_LIST = {
  ...EVERYWHERE,
  ArrowDown: EVERYWHERE.j,
  ArrowUp: EVERYWHERE.k,
  Home: () => openRun(listed[0]),
  End: () => openRun(listed.at(-1)),
  Enter: () => enterDetail(document.activeElement),
};
const IN_DETAIL = { ...EVERYWHERE, Escape: returnToList };
const IN_SEARCH = { Enter: () => openRun(selected), ArrowDown: returnToList, Escape: EVERYWHERE.Escape };

function keysFor(target) {
  if (target.id === "search") return IN_SEARCH;
  if (target.closest("#detail")) return IN_DETAIL;
  return target === document.body || target.closest("#list tbody") ? IN_LIST : EVERYWHERE;
}

function switchTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function followAddress() {
  lastGesture = undefined;
  show(viewOf(location.hash));
}

document.onkeydown = (event) => dispatch(event, keysFor(event.target));
$("#search").oninput = ({ target }) => filterBy({ search: target.value }, "search");
$("#theme").onclick = switchTheme;
$("#back").onclick = returnToList;
$("#previous").onclick = () => move(-1);
$("#next").onclick = () => move(1);
onpopstate = narrow.onchange = followAddress;
if (ci) $("header").append(el("details", { id: "ci" }, ciInstructions(ci)));
buildList();
followAddress();
