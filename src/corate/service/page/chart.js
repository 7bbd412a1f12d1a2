// A column chart, made of plain elements so that it takes the page's colours and any width.

import { h } from "./dom.js";

const GRID_LINES = 4;

/** Return a round number that a few times over reaches the highest column. */
function gridStep(highest, least) {
  const rough = Math.max(highest / GRID_LINES, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].map((each) => each * power).find((step) => step >= rough);
}

/**
 * Each column is {label, parts}, and each part is {name, colour, value}; they are stacked.
 * `spell` words a value, and `least` is the smallest step of the scale.
 */
export function chart(id, description, columns, spell, least) {
  const total = ({ parts }) => parts.reduce((sum, part) => sum + Math.max(part.value, 0), 0);
  const highest = Math.max(...columns.map(total), least);
  const step = gridStep(highest, least);
  const lines = Math.ceil(highest / step);
  const height = (value) => `${(100 * Math.max(value, 0)) / (lines * step)}%`;
  const gridLine = (_, line) => h("div", { class: "grid", style: `bottom: ${height(line * step)}` }, h("span", {}, spell(line * step)));
  const column = ({ label, parts }) => {
    const title = [label, ...parts.map((part) => `${part.name}: ${spell(part.value)}`)].join("\n");
    const piece = (part) => h("div", { class: `colour-${part.colour}`, style: `height: ${height(part.value)}` });
    return h("div", { class: "stack", title }, ...parts.map(piece));
  };
  const marked = new Set([0, Math.floor((columns.length - 1) / 2), columns.length - 1]);
  const labels = columns.map(({ label }, place) => h("div", {}, marked.has(place) && h("span", {}, label)));
  return h(
    "div",
    { id, class: "chart", role: "img", "aria-label": description },
    h("div", { class: "plot" }, ...Array.from({ length: lines + 1 }, gridLine), ...columns.map(column)),
    h("div", { class: "labels" }, ...labels),
  );
}
