const STATUSES = { e: "error", f: "fail", w: "warn", p: "pass", m: "measured" };

function svg(tag, attributes, ...children) {
  // The namespace of SVG is a name, and is never fetched.
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children.flat().filter(Boolean));
  return element;
}

function withShare(element, share) {
  element.style.setProperty("--share", `${share}%`);
  return element;
}

/** Upright bars, from pairs of a label and a count. Only an empty bucket has no bar. */
function bars(buckets, ends, size = "") {
  const tallest = Math.max(1, ...buckets.map(([, count]) => count));
  const bar = ([label, count]) => set(withShare(el("i"), count && Math.max(3, (100 * count) / tallest)), { title: `${label}: ${brief(count)}` });
  return [el(`.bars.${size}`, buckets.map(bar)), el(".ends", ends.map((end) => el("span.clip", end)))];
}

/** A line for each label, with its figure, on a bar as long as its share. */
function ranked(entries, style = "") {
  const line = ([label, figure, share]) => withShare(el(".ranked", set(el(`span.clip.${style}`, visible(label)), { title: label }), el("span.soft", figure)), share);
  return entries.map(line);
}

/** One bar in parts, from triples of a tone, a label and a count. */
function stack(parts) {
  const part = ([tone, label, count]) => {
    const element = set(el(`i.${tone}`), { title: `${label}: ${brief(count)}` });
    element.style.flex = count;
    return element;
  };
  return el(".stack", parts.filter(([, , count]) => count > 0).map(part));
}

/** A cell for each step, in the tone of its status. */
function strip(statuses) {
  const width = Math.max(statuses.length, 45);
  const cells = (letter) => statuses.map((own, at) => (own === letter ? `M${width - statuses.length + at} 0h.75v1h-.75z` : "")).join("");
  const paths = Object.entries(STATUSES).map(([letter, tone]) => svg("path", { class: tone, d: cells(letter) }));
  return svg("svg", { class: "strip", viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", role: "img", "aria-label": "The status over time" }, paths);
}

/** A metric over its steps, with the band that was allowed. `onStep` hears where the pointer is. */
function seriesChart({ values, mins, maxs, statuses, notes, label }, steps, onStep) {
  const [width, height, left, right, top, bottom] = [340, 128, 36, 8, 20, 18];
  const known = (numbers) => numbers.filter((number) => number !== null);
  // The band of the first steps is wide, and would flatten the line.
  const framed = [...known(values), ...known(mins.slice(-7)), ...known(maxs.slice(-7))];
  let [low, high] = [Math.min(...framed), Math.max(...framed)];
  if (!(low < high)) [low, high] = framed.length ? [low > 0 ? low * 0.9 : low, high > 0 ? high : high + 1] : [0, 1];
  const x = (at) => +(left + ((width - left - right) * at) / Math.max(1, steps.length - 1)).toFixed(1);
  const y = (value) => +Math.min(height - bottom + 4, Math.max(top - 6, top + ((height - top - bottom) * (high - value)) / (high - low))).toFixed(1);

  const half = (x(1) - x(0)) / 2;
  const slab = (_, at) => {
    const [min, max] = [mins[at] ?? null, maxs[at] ?? null];
    const [from, to] = [Math.max(left, x(at) - half), Math.min(width - right, x(at) + half)];
    return min === null && max === null ? "" : `M${from} ${y(max ?? Infinity)}H${to}V${y(min ?? -Infinity)}H${from}z`;
  };
  const trace = values.map((value, at) => (value === null ? "" : `${(values[at - 1] ?? null) === null ? `M${x(at)} ${y(value)}` : ""}L${x(at)} ${y(value)}`));
  const findings = notes.filter(([at]) => "efw".includes(statuses[at]));
  const place = (at) => y(values[at] ?? low);
  const dots = findings.map(([at]) => svg("circle", { class: STATUSES[statuses[at]], cx: x(at), cy: place(at), r: 2.8 }));
  // Each incident is named above the chart where it begins, from the newest back, as long as there is room.
  let taken = Infinity;
  const names = findings.toReversed().flatMap(([at, pattern]) => {
    const reach = 3.2 * (pattern?.length ?? 0);
    const middle = Math.min(width - reach, Math.max(left + reach, x(at)));
    if (!pattern || "efw".includes(statuses[at - 1] ?? " ") || middle + reach > taken) return [];
    taken = middle - reach - 4;
    const tone = STATUSES[statuses[at]];
    return [svg("line", { class: `pointer ${tone}`, x1: x(at), x2: x(at), y1: 12, y2: place(at) }), svg("text", { class: `toned ${tone}`, x: middle, y: 9, "text-anchor": "middle" }, pattern)];
  });

  const tick = (value) => (formats[3].format(low) === formats[3].format(high) && high < 1000 ? brief(value) : formats[3].format(value));
  const rule = (value) => [
    svg("line", { class: "rule", x1: left, x2: width - right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 5, y: y(value) + 3, "text-anchor": "end" }, tick(value)),
  ];
  const cursor = svg("line", { class: "cursor", y1: top - 6, y2: height - bottom + 4, visibility: "hidden" });
  const chart = svg(
    "svg",
    { class: "series", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${label} over time` },
    svg("path", { class: "band", d: steps.map(slab).join("") }),
    rule(low),
    rule(high),
    svg("text", { x: left, y: height - 2 }, steps[0].slice(0, 19)),
    svg("text", { x: width - right, y: height - 2, "text-anchor": "end" }, steps.at(-1).slice(0, 19)),
    cursor,
    svg("path", { class: "trace", d: trace.join("") }),
    dots,
    names,
  );
  chart.addEventListener("pointermove", ({ clientX }) => {
    const box = chart.getBoundingClientRect();
    const at = Math.min(steps.length - 1, Math.max(0, Math.round((((clientX - box.left) * width) / box.width - left) / (2 * half))));
    Object.entries({ x1: x(at), x2: x(at), visibility: "visible" }).forEach(([name, value]) => cursor.setAttribute(name, value));
    onStep(at);
  });
  chart.addEventListener("pointerleave", () => {
    cursor.setAttribute("visibility", "hidden");
    onStep(null);
  });
  return chart;
}
