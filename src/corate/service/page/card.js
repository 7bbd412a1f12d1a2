// What the cards have in common.

import { h } from "./dom.js";
import { counted, number } from "./words.js";

export function card(id, title, beside, ...content) {
  const heading = h("h2", { id: `${id}-title`, tabindex: -1 }, title);
  const properties = { id: `${id}-card`, class: "card", "aria-labelledby": `${id}-title` };
  return h("section", properties, h("div", { class: "heading" }, heading, beside), ...content);
}

export const quiet = (text, onclick) => h("button", { class: "quiet", onclick }, text);

export function extent({ rows: { length }, total }, noun) {
  return length < total ? `${number(length)} of ${counted(total, noun)}` : counted(total, noun);
}

/** `list` is the id of the rows that it narrows. */
export function searchBox(list, name, value, search) {
  const oninput = ({ target }) => {
    document.getElementById(list)?.scrollTo(0, 0);
    search(target.value);
  };
  const labels = { placeholder: name, "aria-label": name };
  return h("input", { class: "search", type: "search", maxlength: 256, autocomplete: "off", value, oninput, ...labels });
}

export function searchedFor({ value }) {
  const words = value?.searchedFor;
  return words && h("p", { class: "muted searched", role: "status" }, `No exact match. Searched for “${words}” instead.`);
}
