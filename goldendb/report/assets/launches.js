// What a function asked of the GPU, step by step, beside what its golden asked.

const STEP_FACTS = { grid: "grid", block: "block", registers: "registers", shared: "shared bytes" };

function stepRow([old, now], isCompared) {
  const step = now ?? old;
  const change = !now ? "removed" : isCompared && !old ? "added" : "";
  const withOld = (key) => [
    step[key],
    old && now && old[key] !== now[key] && [" ", el("mark", {}, `was ${old[key]}`)],
  ];
  const fact = ([key, label]) =>
    step[key] && el("span", {}, el("span", { class: "dim" }, label), " ", withOld(key));
  return el(
    "tr",
    { class: change && `step-${change}` },
    el("th", { scope: "row" }, now && String(now.number)),
    el(
      "td",
      {},
      el("p", {}, change && [el("b", { class: change }, change), " "], el("code", {}, withOld("name"))),
      el("p", { class: "facts" }, Object.entries(STEP_FACTS).map(fact)),
    ),
    el("td", {}, duration(now?.seconds)),
    isCompared && el("td", { class: "dim" }, duration(old?.seconds)),
  );
}

function stepTable({ steps, isCompared, count }) {
  const shown = steps.filter(([, now]) => now).length;
  const titles = ["Step", "Launch or copy", "Time", ...(isCompared ? [`Time of ${standard.phrase}`] : [])];
  return [
    el(
      "table",
      {},
      headerRow(titles),
      el(
        "tbody",
        {},
        steps.map((pair) => stepRow(pair, isCompared)),
      ),
    ),
    shown < count && note(`These are the first ${shown} of ${whole(count)} steps.`),
  ];
}

function launches(run) {
  if (!run.launches) return null;
  const { calls, steps } = run.launches;
  const absence = run.target.startsWith("cuda")
    ? "This run has no recording of its launches."
    : "Launches are recorded only on the cuda backend.";
  return el(
    "section",
    { class: "launches" },
    heading("Launches", `of ${calls.join(", ")}`),
    !steps ? note(absence) : steps.length ? stepTable(run.launches) : note("The function launched nothing."),
  );
}
