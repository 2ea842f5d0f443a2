// A view is what the page shows: a filter, an order and a run. The address holds it, so it can be
// shared and gone back to.

const VERDICTS = "error crash timeout fail flaky diff stale slower xpass new xfail skip pass".split(" ");
const WARNING = "warning"; // not a verdict, but runs are filtered by it as by one
const NO_FILTER = { verdict: "", group: "", search: "" };
const DEFAULT_VIEW = { ...NO_FILTER, sort: "group", run: "" };

const collate = new Intl.Collator("en", { numeric: true }).compare;
const byNumber = (key) => (a, b) => key(a) - key(b);
const byText = (key) => (a, b) => collate(a[key] ?? "", b[key] ?? "");
const byVerdict = byNumber((run) => VERDICTS.indexOf(run.verdict));
const byGroup = byNumber((run) => run.group ?? groups.length + 1);
const ORDERS = new Map([
  ["verdict", byVerdict],
  ["group", (a, b) => byGroup(a, b) || byVerdict(a, b)],
  ["case", byText("name")],
  ["target", byText("target")],
  ["kind", byText("kind")],
  ["time", byNumber((run) => run.seconds ?? -1)],
]);
runs.sort(byText("name"));

// Either `#ID`, or `#group=2&sort=-time&run=ID` with any of the view's keys.
function viewOf(hash) {
  const text = hash.slice(1);
  const given = new URLSearchParams(text.includes("=") ? text : `run=${text}`);
  const view = Object.fromEntries(
    Object.entries(DEFAULT_VIEW).map(([key, usual]) => [key, given.get(key) ?? usual]),
  );
  return ORDERS.has(view.sort.replace(/^-/, "")) ? view : { ...view, sort: DEFAULT_VIEW.sort };
}

function hashOf(view) {
  const given = Object.keys(DEFAULT_VIEW).filter((key) => view[key] !== DEFAULT_VIEW[key]);
  if (given.every((key) => key === "run")) return `#${view.run}`;
  return `#${new URLSearchParams(given.map((key) => [key, view[key]]))}`;
}

const hasVerdict = (run, word) => (word === WARNING ? run.hasWarning : run.verdict === word);
const runsNamed = (prefix) => (prefix ? runs.filter((run) => run.id.startsWith(prefix.toLowerCase())) : []);

// A case is found by its name as the list shows it, and as the command line does.
function wordsOf(run) {
  const reports = run.sanitizer.map((report) => report.message);
  const cause = groups[run.group - 1]?.cause;
  const parts = [
    run.id,
    run.name,
    shortName(run),
    run.target,
    run.verdict,
    run.kind,
    run.decision,
    run.why,
    run.how,
    run.messages,
    cause,
    reports,
  ];
  return parts.flat().join(" ").toLowerCase();
}

function runsIn({ verdict, group, search, sort }) {
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  const order = ORDERS.get(sort.replace(/^-/, ""));
  const direction = sort.startsWith("-") ? -1 : 1;
  return runs
    .filter((run) => (!verdict || hasVerdict(run, verdict)) && (!group || String(run.group) === group))
    .filter((run) => terms.every((term) => (run.words ??= wordsOf(run)).includes(term)))
    .sort((a, b) => direction * order(a, b));
}
