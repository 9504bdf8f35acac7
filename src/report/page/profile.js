const UNITS = {
  day_of_week: ["By weekday", "Mon Tue Wed Thu Fri Sat Sun".split(" ")],
  month: ["By month", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ")],
  hour: ["By hour", Array.from({ length: 24 }, (_, hour) => `${hour}:00`)],
};
/** More than this, and the list of what looks wrong starts folded. */
const MOST_UNFOLDED = 12;

const tidy = (value) => value?.replace(/T00:00:00Z?$/, "").replace(/^(\d{4}-\d\d-\d\d)T/, "$1 ").replace(/^(-?\d+\.\d{4})\d{3,}$/, "$1…");

function figures(column) {
  const estimate = (number) => (number === null ? null : (column.exact ? "" : "~") + brief(number));
  const isText = column.min_length !== null;
  // A year or a code of four digits reads badly with a comma.
  const plain = (number) => (number !== null && Math.abs(number) < 1e4 ? brief(number).replace(",", "") : number);
  // Long ids must keep their digits.
  const end = (text) => (column.mean !== null && Math.abs(text) < 1e15 ? plain(Number(text)) : tidy(text));
  const all = [
    ["missing", column.missing_count ? `${brief(column.missing_count)} · ${percent((100 * column.missing_count) / column.row_count)}` : "none"],
    ["distinct", estimate(column.distinct_count)],
    ["seen once", column.unique_count],
    ["length", isText ? [...new Set([column.min_length, column.max_length])].join(" to ") : null],
    ["min", end(column.min)],
    ["median", estimate(plain(column.median))],
    ["max", end(column.max)],
    ["mean", plain(column.mean)],
    ["deviation", column.stddev],
    ["outliers", estimate(column.outlier_count)],
    ["valid", column.conformity !== null && (isText || column.conformity < 100) ? percent(column.conformity) : null],
  ];
  const figure = ([name, value]) => el("", el("dt", name), set(el(isText ? "dd.clip" : "dd", typeof value === "string" ? visible(value) : brief(value)), { title: value }));
  return el("dl.figures", all.filter(([, value]) => (value ?? null) !== null).map(figure));
}

/** The most common entries, beside the least common of the others. */
function frequencies(top, rare, names, style) {
  if (!top?.length) return [];
  const others = (rare ?? []).filter((entry) => !top.some(({ value, count }) => value === entry.value && count === entry.count));
  const lines = (entries, figure) => ranked(entries.map((entry) => [tidy(entry.value), figure(entry), entry.percent]), style);
  const common = el("", el("h4", names[0]), lines(top, (entry) => percent(entry.percent)));
  return others.length ? el(".pair", common, el("", el("h4", names[1]), lines(others, (entry) => `×${brief(entry.count)}`))) : common;
}

function details(column) {
  const chart = column.interval_chart?.length > 1 ? column.interval_chart : null;
  const ends = () => [chart[0].value.slice(1).split(", ")[0], chart.at(-1).value.slice(0, -1).split(", ")[1]].map(tidy);
  const timeUnit = ([unit, counts]) => {
    const [title, labels] = UNITS[unit];
    return el("", el("h4", title), bars(counts.map((count, at) => [labels[at], count]), [labels[0], labels.at(-1)], "low"));
  };
  const units = Object.entries(column.time_units).filter(([unit, counts]) => unit !== "hour" || counts.slice(1).some(Boolean)).map(timeUnit);
  const few = (entries, count) => entries?.slice(0, count);
  const listed = chart && column.distinct_count > 10 ? 5 : column.mode_count === 1 ? 3 : 10;
  return [
    stack([["info", "with a value", column.row_count - column.missing_count], ["warn", "missing", column.missing_count]]),
    column.concerns.map((concern) => el("p.remark.warn", concern)),
    figures(column),
    chart && [el("h4", "Spread"), bars(chart.map(({ value, count }) => [value, count]), ends())],
    el(".pair", units.slice(0, 2)),
    units[2],
    column.mode_count === 1
      ? frequencies(few(column.top_values, listed), [], ["No value repeats"])
      : frequencies(few(column.top_values, listed), few(column.rare_values, listed), ["Most common", "Least common"]),
    frequencies(few(column.top_patterns, 5), few(column.rare_patterns, 5), ["Patterns", "Rare patterns"], "code"),
  ];
}

function card(column, at) {
  const semantic = column.semantic_type && !/^(DATE|TIMESTAMP|BOOLEAN)/.test(column.data_type) && pill("info", column.semantic_type.replace("_", " "));
  const type = set(pill("measured", column.data_type.length > 24 ? `${column.data_type.slice(0, 23)}…` : column.data_type), { title: column.data_type });
  const element = set(el("section.card", el(".heading", el("h3", visible(column.column_name)), semantic, type)), { id: `column-${at}` });
  const values = (column.top_values ?? []).map(({ value }) => value);
  return findable(later(element, () => details(column)), [column.column_name, column.data_type, column.semantic_type, ...column.concerns, ...values].join(" "));
}

function concernLine(column, at) {
  const link = set(el("a", visible(column.column_name)), { href: `#column-${at}` });
  // The cards above it must have their height, or it would move after the jump.
  link.addEventListener("click", () => cards.slice(0, at + 1).forEach(fill));
  return findable(el(".line", link, el("", column.concerns.map((concern) => el("", concern)))), [column.column_name, ...column.concerns].join(" "));
}

const cards = data.map(card);
const concerned = data.flatMap((column, at) => (column.concerns.length ? [concernLine(column, at)] : []));
const sum = (name) => data.reduce((total, column) => total + column[name], 0);
begin("Profile", [
  [data[0]?.row_count ?? 0, "rows"],
  [data.length, "columns"],
  [percent((100 * sum("missing_count")) / (sum("row_count") || 1)), "of cells are missing"],
  [concerned.length, "worth a look", "warn"],
]);
const folded = concerned.length > MOST_UNFOLDED && el("details.folded", el("summary", `and ${concerned.length - MOST_UNFOLDED} more`), concerned.slice(MOST_UNFOLDED));
main.append(
  el("h2", "What looks wrong"),
  el(".card.lines", concerned.length ? [concerned.slice(0, MOST_UNFOLDED), folded] : el(".line.soft", "Nothing stands out.")),
  el("h2", "Columns"),
  el(".cards", cards),
);
