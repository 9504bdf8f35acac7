const KINDS = [
  ["changed", "changed", "warn"],
  ["only_left", "only on the left", "fail"],
  ["only_right", "only on the right", "info"],
];
const { counts, keys, differences } = data;
begin("Comparison", [[counts.equal, "rows are equal", "pass"], ...KINDS.map(([kind, label, tone]) => [counts[kind], label, tone])]);
main.append(stack([["pass", "equal", counts.equal], ...KINDS.map(([kind, label, tone]) => [tone, label, counts[kind]])]));
main.append(...data.schema.map((remark) => el("p.remark.info", remark)));

const changed = data.changes.filter(([, count]) => count > 0).sort((a, b) => b[1] - a[1]);
if (changed.length) {
  const lines = ranked(changed.map(([name, count]) => [name, counted(count, "row"), (100 * count) / counts.changed]));
  main.append(el("h2", "Changes by column"), el(".card.warn", lines));
}

const side = (tag, value) => el(tag, value === null ? el("span.soft", "NULL") : visible(value));
const change = ({ column_name, left, right }) => el("", el("span.soft", `${visible(column_name)}  `), side("del.fail", left), " → ", side("ins.pass", right));
for (const [kind, label] of KINDS.filter(([kind]) => counts[kind] > 0)) {
  const places = differences.flatMap(([own], at) => (own === kind ? [at] : []));
  const more = kind === "changed" ? { names: ["changes, from left to right"], cells: (at) => el("td", differences[places[at]][1].map(change)) } : undefined;
  const heading = el("h2", `Rows ${kind === "changed" ? "that changed" : label}`, places.length < counts[kind] && el("span.soft", ` · the first ${brief(places.length)} of ${brief(counts[kind])}`));
  main.append(heading, table({ columns: keys.columns, rows: places.map((at) => keys.rows[at]) }, more));
}
if (KINDS.every(([kind]) => counts[kind] === 0)) main.append(el("p.remark.pass", "The two tables have the same rows."));
