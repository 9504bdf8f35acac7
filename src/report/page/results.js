const ORDER = "efwpm ";
const RATES = /^(fill_rate|uniqueness|outlier_rate|conformity|data_drift|new_values|[a-z]+_consistency)(\(|$)/;
const worstOf = (letters) => [...ORDER].find((letter) => letters.includes(letter)) ?? " ";
const isFinding = (letter) => "efw".includes(letter);
const noteAt = (series, step) => series.notes.find(([at]) => at === step) ?? [];
const plain = (message) => message?.replaceAll("`", "");

/** The step that speaks for a series now: its worst among the current ones, or else its last. */
function currentStep(series, dataset) {
  const now = series.statuses.slice(dataset.current);
  return now.trim() ? dataset.current + now.lastIndexOf(worstOf(now)) : series.statuses.trimEnd().length - 1;
}

function withUnit(number, { unit }) {
  return number === null || number === undefined ? "–" : `${brief(number)}${unit ?? ""}`;
}

function allowed(series, at) {
  const { mins, maxs } = series;
  const [min, max] = [mins[at] ?? null, maxs[at] ?? null];
  if (min === null) return max === null ? "" : `at most ${withUnit(max, series)} allowed`;
  return max === null ? `at least ${withUnit(min, series)} allowed` : `${withUnit(min, series)} to ${withUnit(max, series)} allowed`;
}

function checkLine(series, dataset) {
  const at = currentStep(series, dataset);
  const [, pattern, message] = noteAt(series, at);
  const name = el("", el("b", visible(series.label)), pattern && el("span.soft", ` · ${pattern}`));
  const figure = el("span.soft", series.values.length && !dataset.is_monitored ? `${brief(series.values[at])}${series.total === null ? "" : ` / ${brief(series.total)}`}` : "");
  const line = el(".line.check", pill(STATUSES[series.statuses[at]]), name, el("", plain(message)), figure);
  return findable(line, `${dataset.words} ${line.textContent}`);
}

function seriesCard(series, dataset) {
  const now = currentStep(series, dataset);
  const [figure, caption] = [el("b"), el(".caption")];
  const show = (step) => {
    const at = step ?? now;
    figure.textContent = withUnit(series.values[at], series);
    figure.className = isFinding(series.statuses[at]) ? `toned ${STATUSES[series.statuses[at]]}` : "";
    const last = step === null && !isFinding(series.statuses[at]) && series.notes.findLast(([own]) => isFinding(series.statuses[own]));
    caption.textContent = last ? `${dataset.steps[last[0]]}: ${plain(last[2])}` : [dataset.steps[at], plain(noteAt(series, at)[2]) ?? allowed(series, at)].filter(Boolean).join(": ");
  };
  show(null);
  const card = later(el(".card", el(".heading", el("span", visible(series.label)), figure)), () => [seriesChart(series, dataset.steps, show), caption]);
  return findable(card, `${dataset.words} ${series.words}`);
}

function body(dataset) {
  const hasPast = dataset.steps.length > 1;
  const current = dataset.series.filter((series) => series.statuses.slice(dataset.current).trim());
  const passed = hasPast ? [] : current.filter((series) => !dataset.findings.includes(series));
  const lines = (all) => all.map((series) => checkLine(series, dataset));
  const drawn = hasPast ? dataset.series.filter((series) => series.values.length) : [];
  const sortOf = (series) => ([...series.statuses].some(isFinding) ? "marked" : new Set(series.values.filter((value) => value !== null)).size > 1 ? "moving" : "steady");
  const { marked, moving, steady } = Object.groupBy(drawn, sortOf);
  const charts = (title, all) => all && [el("h4", title), el(".cards", all.map((series) => seriesCard(series, dataset)))];
  const chip = (series) => findable(pill("measured", `${visible(series.label)} ${withUnit(series.values.findLast((value) => value !== null), series)}`), `${dataset.words} ${series.words}`);
  const isFolded = dataset.findings.length > 0 && passed.length > 3;
  return el(
    "",
    lines(dataset.findings),
    isFolded ? el("details.folded", el("summary", `${brief(passed.length)} more, with no finding`), lines(passed)) : lines(passed),
    charts("With findings", marked),
    charts("With no finding", moving),
    steady && [el("h4", "Unchanged"), el(".steady", steady.map(chip))],
    dataset.series_left_out > 0 && el("p.soft", `${brief(dataset.series_left_out)} more are in the results, and not on this page.`),
  );
}

function datasetCard(dataset, place) {
  const [first] = dataset.findings;
  const more = dataset.findings.length > 1 ? ` (and ${dataset.findings.length - 1} more)` : "";
  const size = counted(dataset.series.length + dataset.series_left_out, dataset.is_monitored ? "metric" : "check");
  const earlier = dataset.overall.some(isFinding) ? `, last finding ${dataset.steps[dataset.overall.findLastIndex(isFinding)]}` : "";
  const headline = first ? `${dataset.is_monitored ? "" : `${first.label}: `}${plain(noteAt(first, currentStep(first, dataset))[2]) ?? ""}${more}` : size + earlier;
  const name = dataset.is_monitored ? [el("b", dataset.name)] : [el("b", dataset.suite), el("span.soft", `  ${dataset.name}`)];
  const history = dataset.steps.length > 1 && [strip(dataset.overall), el(".ends", el("span", ""), el("span", `${counted(dataset.steps.length, dataset.is_monitored ? "version" : "run")}, to ${dataset.steps.at(-1)}`))];
  const summary = el("summary", pill(STATUSES[dataset.health]), el("", el(".clip", name), el(".soft", headline)), el("", history || el(".ends", el("span", ""), el("span", dataset.steps[0]))));
  const card = el("details.card.dataset", summary);
  const fillOnce = () => card.children.length === 1 && card.append(body(dataset));
  card.addEventListener("toggle", fillOnce);
  if (data.length === 1 || (dataset.steps.length === 1 && place < 10 && dataset.findings.length > 0 && !dataset.is_monitored)) {
    card.open = true;
    fillOnce();
  }
  return findable(card, `${dataset.words} ${dataset.series.map((series) => series.words).join(" ")}`);
}

for (const dataset of data) {
  dataset.overall = dataset.steps.map((_, at) => worstOf(dataset.series.map((series) => series.statuses[at]).join("")));
  dataset.health = worstOf(dataset.overall.slice(dataset.current).join("")).replace(" ", "m");
  const failing = dataset.series.filter((series) => isFinding(worstOf(series.statuses.slice(dataset.current))));
  // A dataset's mean says no more than the columns behind it.
  const isMean = ({ label }) => dataset.is_monitored && label !== "uniqueness" && failing.some((other) => other.label.startsWith(`${label}(`));
  dataset.findings = failing.filter((series) => !isMean(series));
  dataset.words = `${dataset.suite} ${dataset.name}`;
  for (const series of dataset.series) {
    series.words = [series.label, ...series.notes.flatMap(([, ...words]) => words)].join(" ");
    if (dataset.is_monitored) series.unit = RATES.test(series.label) ? "%" : series.label === "recency" ? " h" : "";
  }
}
const lastFinding = (dataset) => dataset.overall.length - dataset.overall.findLastIndex(isFinding) + (dataset.overall.some(isFinding) ? 0 : 1e6);
data.sort((a, b) => ORDER.indexOf(a.health) - ORDER.indexOf(b.health) || lastFinding(a) - lastFinding(b) || a.name.localeCompare(b.name));

const root = data.find((dataset) => dataset.root)?.root;
const isOneRun = data.every((dataset) => dataset.steps.length === 1 && !dataset.is_monitored);
const letters = isOneRun ? data.flatMap((dataset) => dataset.series.map((series) => series.statuses)) : data.map((dataset) => dataset.health);
const count = (wanted) => letters.filter((letter) => wanted.includes(letter)).length;
begin(isOneRun ? [...new Set(data.map((dataset) => dataset.suite))].slice(0, 3).join(", ") : "History", [
  [count("f"), `of ${counted(letters.length, isOneRun ? "check" : "dataset")} failed`, "fail"],
  [count("e"), "could not run", "error"],
  [count("w"), "with warnings", "warn"],
  [count("p"), "passed", "pass"],
  ...(count("m") ? [[count("m"), "only measured"]] : []),
]);
main.append(el("h2", isOneRun ? "Suites" : "Datasets", root && el("span.soft", ` in ${root}`)), el("", data.map(datasetCard)));
