// The dialog about one item: its facts, why it has its place, and the items related to it.

import { ask, hasCart, whose } from "./answers.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import { deed } from "./history.js";
import { once } from "./presses.js";
import { facts, failure, figure, row, rows, tabs, unavailable } from "./rows.js";
import { adjust, closeItem, held, state } from "./state.js";
import { capitalised, day, nameOf, number, prediction, reason, whom } from "./words.js";

const MOST_TERMS = 6;
const RELATED = 8;

function relationNames(info) {
  if (info.kind === "ratings") return { alike: "Similar", together: "Rated together", after: "Rated next" };
  const verb = hasCart(info) ? "Bought" : "Chosen";
  return { alike: "Similar", together: `${verb} together`, after: `${verb} next` };
}

function nameOfTerm({ kind, id, title }) {
  if (kind === "user") return `User ${id}`;
  return id === state.item ? "This item itself" : title || id;
}

/** Show each term as its share of all of them, since a score has no unit that a reader knows. */
function influences(terms) {
  const size = (term) => Math.abs(term.contribution);
  const sorted = terms.filter((term) => term.kind !== "offset").sort((a, b) => size(b) - size(a));
  const whole = sorted.reduce((sum, term) => sum + size(term), 0);
  const largest = sorted.slice(0, MOST_TERMS).filter((term) => size(term) > whole / 200);
  const line = (term) =>
    h(
      "li",
      { class: term.contribution < 0 && "against" },
      h("span", {}, nameOfTerm(term), " ", term.title && h("small", {}, `id ${term.id}`)),
      h("div", { class: "bar", style: `width: ${(100 * size(term)) / size(largest[0])}%` }),
      h("span", {}, `${Math.round((100 * size(term)) / whole)}% ${term.contribution < 0 ? "against" : "for"}`),
    );
  if (!largest.length) return null;
  return h("div", {}, h("h3", {}, `What counts most for ${whom()}`), h("ul", { id: "terms" }, ...largest.map(line)));
}

/** Return the open item's entry in the visitor's or the user's history, if it has one. */
function ownEntry() {
  if (state.user === null) return held("rated", { item: state.item });
  return ask("own", { path: "ratings", query: { user: state.user, item: state.item } }).value?.rows[0];
}

function past(info, entry) {
  const who = capitalised(whom());
  const when = entry.last_time ? day(entry.last_time) : null;
  if (info.kind === "ratings" && entry.rating !== null) {
    return `${who} rated this ${number(entry.rating)}${when ? ` on ${when}` : ""}.`;
  }
  if (state.user === null) return hasCart(info) ? "You bought this." : "You added this.";
  const details = [deed(info, entry), when && `last on ${when}`].filter(Boolean).join(", ");
  return `In the history of ${whom()}${details && `: ${details}`}.`;
}

/** Give reasons only for an item that the chosen list could hold, so never for a film that is already rated. */
function verdict(info) {
  const who = whose(info);
  const subject = [state.user, state.mode, state.item];
  const entry = ownEntry();
  const listed = ask("verdict", { path: "recommend", body: { ...who, only: [state.item], why: true } }, subject);
  const isRated = info.kind === "ratings" && entry;
  const recommended = isRated ? null : listed.value?.rows[0];
  const terms = recommended ? ask("terms", { path: "explain", body: { ...who, item: state.item } }, subject) : {};
  const { predicted, because } = recommended ?? {};
  const error = listed.error ?? terms.error;
  return h(
    "section",
    { id: "reasons", "aria-busy": String(Boolean(listed.waiting || terms.waiting)) },
    entry && h("p", { id: "past" }, past(info, entry)),
    (because || typeof predicted === "number") &&
      h(
        "div",
        { class: "verdict" },
        typeof predicted === "number" && figure(prediction(info, predicted), `predicted for ${whom()}`),
        because && h("p", { class: "because" }, reason(because)),
      ),
    terms.value && influences(terms.value.rows),
    error && failure(error),
  );
}

function related(info) {
  const relation = info.relations.includes(state.relation) ? state.relation : "alike";
  const query = { item: state.item, relation, where: state.where, n: RELATED };
  const answer = ask("related", { path: "similar", query, withFacts: true });
  const drawRow = (item) => row(info, { ...item, rank: null }, controls(info, item));
  return h(
    "section",
    { id: "related" },
    tabs("Related items", info.relations, relationNames(info), relation, (chosen) => adjust({ relation: chosen })) ||
      h("h3", {}, "Similar items"),
    state.where.length > 0 && h("p", { class: "muted" }, `Only where ${state.where.join(" and ")}.`),
    rows("similar", answer, drawRow, capitalised(answer.value?.empty || "Nothing is related closely enough.")),
  );
}

function content(info) {
  const { value, error } = ask("item", { path: "items", query: { item: state.item } });
  const [item] = value?.rows ?? [];
  const title = item ? nameOf(item) : `${value ? "Unknown item" : "Item"} ${state.item}`;
  const close = h("button", { id: "close", class: "quiet", onclick: closeItem }, "Close");
  const heading = h("div", { class: "heading" }, h("h2", { id: "item-title", tabindex: -1 }, title), close);
  if (value && !item) return [heading];
  const about = item ? facts(info, item, true) : error && failure(error);
  return [heading, item && unavailable(info, item), about, item && controls(info, item), verdict(info), related(info)];
}

function closeFromOutside(event) {
  const dialog = event.currentTarget;
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const outside = event.clientX < left || event.clientX > right || event.clientY < top || event.clientY > bottom;
  if (event.target === dialog && outside) once(closeItem)(event);
}

/** `problem` draws the page's error, which the dialog would otherwise cover. */
export function dialog(info, problem) {
  const parts = state.item ? content(info) : [];
  const properties = { id: "item", "aria-labelledby": "item-title", oncancel: closeItem, onclick: closeFromOutside };
  return h("dialog", properties, state.item && problem(), ...parts);
}
