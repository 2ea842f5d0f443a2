"use strict";
// The page's data, and the small pieces that every other script builds with.

const $ = (selector) => document.querySelector(selector);
const { runs, groups, diffs, commandForm, standard, ci } = JSON.parse($("#data").textContent);

// Children that are strings become text nodes. Nothing on this page is built from markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A flag does not wrap after its dashes.
const withWholeFlags = (text) =>
  text.split(/(--[\w-]+)/).map((part, i) => (i % 2 ? el("span", { class: "flag" }, part) : part));

const note = (...texts) => el("p", { class: "note" }, texts.filter(Boolean).map(withWholeFlags));
const heading = (title, remark) => el("h3", {}, title, " ", el("span", {}, remark));
const verdict = (word) => el("span", { class: `verdict ${word}` }, word);
const headerRow = (titles) =>
  el(
    "thead",
    {},
    el(
      "tr",
      {},
      titles.map((title) => el("th", { scope: "col" }, title)),
    ),
  );

function button(children, onclick, attributes = {}) {
  return Object.assign(el("button", { type: "button", ...attributes }, children), { onclick });
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const whole = (number) => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const shortId = (run) => run.id.slice(0, 10);
const shortName = (run) => run.name.replace(".case.toml", "");

// A long name wraps after a folder or between its parameters, and is never cut.
const breakable = (name) => name.split(/(?<=[/,])|(?=\[)/).map((part) => [part, el("wbr")]);

function rounded(number, digits = 4) {
  const value = Number(number.toPrecision(digits));
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value);
}

// The marks of a scale, with as many digits as it takes to tell them all apart.
function scaleEnds(...values) {
  const spelled = (digits) => values.map((value) => rounded(value, digits));
  let digits = 4;
  while (digits < 17 && new Set(spelled(digits)).size < new Set(values).size) digits++;
  return spelled(digits);
}

// The least and the greatest of the finite values.
function range(values) {
  const finite = values.filter(Number.isFinite);
  return finite.length
    ? [finite.reduce((a, b) => Math.min(a, b)), finite.reduce((a, b) => Math.max(a, b))]
    : [0, 0];
}

// Where a value lies on a scale, from 0 to 1. Halves, because the difference of two finite numbers
// may not be finite.
const share = (value, [low, high]) =>
  high / 2 > low / 2 ? clamp((value / 2 - low / 2) / (high / 2 - low / 2), 0, 1) : 0.5;

function duration(seconds) {
  if (seconds == null) return "";
  const [scale, unit] = seconds < 0.9995e-3 ? [1e6, "µs"] : seconds < 0.9995 ? [1e3, "ms"] : [1, "s"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const goldendb = (words) => commandForm.replace("{}", () => words);

function command(text, remark) {
  const code = el("code", {}, withWholeFlags(text));
  const copy = button("Copy", copyText, { "aria-label": `Copy: ${text}` });
  async function copyText() {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // a page served without HTTPS has no clipboard
    }
  }
  return el("div", { class: "command" }, code, el("span", { class: "dim" }, remark), copy);
}

// Runs the action that `keys` has for a key press.
function dispatch(event, keys) {
  if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
}
