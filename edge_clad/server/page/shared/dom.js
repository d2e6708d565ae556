// Building elements. Text only ever goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

// `tag` may carry classes, as in "p.dim". Children that are false, null or empty are left out.
export function element(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter(Boolean));
  return parent;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, ...children);
}

// Charts are drawn in a box of 100 by 100, which is stretched over the element.
export function drawChart(chart, shapes) {
  chart.setAttribute("viewBox", "0 0 100 100");
  chart.setAttribute("preserveAspectRatio", "none");
  fill(chart, ...shapes);
}

// Leaves right text alone, which a screen reader would else announce again.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

const shownData = new WeakMap();

// Rebuilds only when `data` has changed, so that an open menu or a pressed button survives a refresh.
export function fillFrom(parent, data, build) {
  const key = JSON.stringify(data);
  if (shownData.get(parent) === key) return;
  shownData.set(parent, key);
  fill(parent, ...build(data));
}

export function fillOptions(list, names, first) {
  const chosen = list.value;
  fillFrom(list, names, () => [first && new Option(first, ""), ...names.map((name) => new Option(name, name))]);
  if (names.includes(chosen) && list.value !== chosen) list.value = chosen;
}

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  const pair = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl.facts", {}, ...given.map(pair));
}

export function takeFiles(input) {
  const files = [...input.files];
  input.value = "";
  return files;
}

export function fileButton(label, onFiles) {
  const input = element("input", { type: "file", multiple: true, onchange: () => onFiles(takeFiles(input)) });
  return element("label.button", {}, label, input);
}

export function acceptDrops(target, onFiles) {
  target.addEventListener("drop", (event) => {
    event.preventDefault();
    event.stopPropagation();
    onFiles([...event.dataTransfer.files]);
  });
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
