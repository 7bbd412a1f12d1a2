// What every list of items is made of.

import { hasCart, refresh } from "./answers.js";
import { h } from "./dom.js";
import { once } from "./presses.js";
import { go, state } from "./state.js";
import { counted, label, nameOf, reason } from "./words.js";

const FACTS_IN_A_ROW = 6;
const LONGEST_FACT = 80; // characters; a longer one shows only when the item is open
const UNBROKEN = 20; // characters; a longer fact may run on to the next line

export function facts(info, item, whole = false) {
  const filled = Object.entries(item.facts ?? {}).filter(([name, value]) => value && name.toLowerCase() !== "available");
  const shown = whole ? filled : filled.filter(([, value]) => value.length <= LONGEST_FACT).slice(0, FACTS_IN_A_ROW);
  const fact = (name, value) =>
    h("span", { class: value.length > UNBROKEN && "long" }, h("i", {}, `${label(name)}\u00a0`), value, " ");
  return h(
    "p",
    { class: "facts" },
    ...shown.map(([name, value]) => fact(name, value.replaceAll("|", ", "))),
    fact("id", item.item),
    item.users !== undefined && h("i", {}, counted(item.users, info.kind === "ratings" ? "rating" : "user")),
  );
}

export function unavailable(info, item) {
  return item.available === false && h("strong", { class: "unavailable" }, hasCart(info) ? "Sold out" : "Unavailable");
}

export const figure = (text, caption) => h("div", { class: "figure" }, text, h("small", {}, caption));

export function row(info, item, ...ends) {
  const open = once(() => go({ item: item.item, relation: state.item ? state.relation : "alike" }));
  return h(
    "li",
    { key: item.item },
    item.rank && h("span", { class: "rank", "aria-hidden": "true" }, item.rank),
    h(
      "div",
      { class: "about" },
      h("button", { class: "title", dir: "auto", onclick: open }, nameOf(item)),
      unavailable(info, item),
      facts(info, item),
      item.because && h("p", { class: "because" }, reason(item.because)),
    ),
    ...ends,
  );
}

export function failure({ message, passing }) {
  const again = h("button", { class: "quiet", onclick: refresh }, "Try again");
  return h("p", { class: "failure" }, passing ? "This could not be loaded. " : `${message} `, passing && again);
}

/** Draw an answer's rows, or say why there are none. `last` ends the list, as a button for more does. */
export function rows(id, { value, error, waiting }, drawRow, empty, last = null) {
  const items = value?.rows ?? [];
  const note = error ? failure(error) : !value ? "Loading…" : !items.length && empty;
  return h(
    "ul",
    { id, class: "rows", "aria-busy": String(Boolean(waiting)) },
    ...items.map(drawRow),
    note && h("li", { key: "", class: "empty" }, note),
    !note && last && h("li", { key: " ", class: "empty more" }, last),
  );
}

export function tabs(name, choices, names, chosen, choose) {
  const tab = (choice) =>
    h("button", { key: choice, "aria-pressed": String(choice === chosen), onclick: () => choose(choice) }, names[choice]);
  return choices.length > 1 && h("div", { class: "tabs", role: "group", "aria-label": name }, ...choices.map(tab));
}
