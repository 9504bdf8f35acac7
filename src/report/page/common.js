"use strict";
const [about, data] = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");

/** An element such as "p.soft". Strings among its children become text, never markup. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function set(element, properties) {
  return Object.assign(element, properties);
}

const formats = [{ maximumFractionDigits: 0 }, { maximumFractionDigits: 2 }, { maximumSignificantDigits: 3 }, { notation: "compact", maximumSignificantDigits: 3 }].map(
  (options) => new Intl.NumberFormat("en", options),
);

function brief(number) {
  if (typeof number !== "number") return number ?? "–";
  const size = Math.abs(number);
  return size >= 1e15 || (size > 0 && size < 1e-4) ? number.toExponential(2) : formats[size >= 1000 ? 0 : size >= 1 ? 1 : 2].format(number);
}

/** Never 0% or 100% for a share that is not quite either. */
function percent(share) {
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && share < 100 ? ">99.9%" : `${+share.toFixed(1)}%`;
}

function counted(count, one, many = `${one}s`) {
  return `${brief(count)} ${count === 1 ? one : many}`;
}

/** So that blanks, padding and control characters can be seen. */
function visible(text) {
  const spelt = text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
  return text === "" || text.trim() !== text ? `'${spelt}'` : spelt;
}

function pill(tone, text = tone) {
  return el(`span.pill.${tone}`, text);
}

/** Each tile is a figure, its label, and a tone for when it is not zero. */
function begin(fallbackTitle, tiles) {
  const title = about.title || fallbackTitle;
  document.title = `${title} · assay`;
  const made = new Date(about.made).toISOString().slice(0, 16).replace("T", " ");
  const tile = ([figure, label, tone]) => el(".card", el(tone && figure ? `b.toned.${tone}` : "b", brief(figure)), el("span.soft", label));
  main.append(el(title.length > 60 ? "h1.long" : "h1", title), el("p.soft", `${about.kind} · ${made} UTC`), el(".tiles", tiles.map(tile)));
}

function table({ columns, rows }, more = { names: [], cells: () => [] }) {
  const cell = (value, at) => el(columns[at][1] ? "td.number" : "td", value === null ? el("span.soft", "NULL") : visible(value));
  const line = (row, at) => {
    const element = el("tr", row.map(cell), more.cells(at));
    return findable(element, element.textContent);
  };
  const head = el("tr", columns.map(([name, isNumber]) => el(isNumber ? "th.number" : "th", name)), more.names.map((name) => el("th", name)));
  return el(".card.scroll", el("table", el("thead", head), el("tbody", rows.map(line))));
}

const fillers = new Map();
const watcher = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && fill(entry.target)), { rootMargin: "800px" });

function fill(element) {
  watcher.unobserve(element);
  element.append(...el("", fillers.get(element)?.()).childNodes);
  element.classList.remove("waiting");
  fillers.delete(element);
}

/** The rest of an element is made when it nears the screen, so that a large page opens at once. */
function later(element, children) {
  element.classList.add("waiting");
  fillers.set(element, children);
  watcher.observe(element);
  return element;
}
addEventListener("beforeprint", () => [...fillers.keys()].forEach(fill));

const search = document.getElementById("search");
const findables = [];
const nothingFound = set(el("p.soft", "Nothing matches the search."), { hidden: true });
const matches = (text) => search.value.toLowerCase().split(/\s+/).every((word) => text.includes(word));

/** The element is shown only while its text has every word of the search. */
function findable(element, text) {
  findables.push([element, text.toLowerCase()]);
  element.hidden = !matches(text.toLowerCase());
  return element;
}

search.addEventListener("input", () => {
  findables.forEach(([element, text]) => (element.hidden = !matches(text)));
  document.querySelectorAll(".folded").forEach((folded) => (folded.open = search.value !== ""));
  main.append(set(nothingFound, { hidden: findables.some(([element]) => !element.hidden) }));
});

document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});
