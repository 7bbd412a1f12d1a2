// The cards of what someone has: the visitor's ratings, a user's history, and the cart.

import { ask, askPages } from "./answers.js";
import { card, extent, quiet, searchBox, searchedFor } from "./card.js";
import { controls, remover } from "./controls.js";
import { h } from "./dom.js";
import { once } from "./presses.js";
import { figure, row, rows, tabs } from "./rows.js";
import { clear, go, narrowHistory, showMore, state, undoClear } from "./state.js";
import { counted, day, nounOf, number } from "./words.js";

const PAGE = 50;
const ONLY_INTEREST = 0.5; // the value of an item that was viewed but not taken

/** Whether the user who is looked at has no history. It is false until the service has said. */
export function isUnknownUser() {
  if (state.user === null) return false;
  return ask("known", { path: "ratings", query: { user: state.user, n: 1 } }).value?.total === 0;
}

/** Return what the tab holds as an answer, the latest first, with each item's facts as they are now. */
function heldRows(part) {
  const ids = state[part].map(({ item }) => ({ item }));
  const current = ask(`held ${part}`, { rows: ids, withFacts: true }, part).value?.rows ?? [];
  const byId = new Map(current.map((item) => [item.item, item]));
  return { value: { rows: state[part].map((item) => ({ ...item, ...byId.get(item.item) })).reverse() } };
}

function clearOrUndo(part, text) {
  const canUndo = state.cleared[part].length > 0;
  return h(
    "div",
    {},
    canUndo && quiet("Undo", once(() => undoClear(part))),
    state[part].length > 0 && quiet(text, once(() => clear(part))),
  );
}

export function visitorsHistory(info) {
  const ends = (item) => (info.kind === "ratings" ? controls(info, item) : remover("rated", item));
  const cleared = state.cleared.rated.length;
  const empty = cleared ? `You cleared ${counted(cleared, nounOf(info))}.` : "None yet.";
  return card(
    "history",
    `Your ${nounOf(info)}s`,
    clearOrUndo("rated", "Clear"),
    rows("history", heldRows("rated"), (item) => row(info, item, ends(item)), empty),
  );
}

export function cart(info) {
  if (!state.cart.length && !state.cleared.cart.length) return null;
  const drawRow = (item) => row(info, item, remover("cart", item));
  return card("cart", "Cart", clearOrUndo("cart", "Empty"), rows("cart", heldRows("cart"), drawRow, "The cart is empty."));
}

/** Say what a user did with an item, given its row in their history. */
export function deed(info, { rating, count }) {
  if (info.kind === "ratings") return rating === null ? "not rated" : `rated ${number(rating)}`;
  if (info.event_kinds.length && rating < 0) return "rejected";
  if (info.event_kinds.length && rating === ONLY_INTEREST) return "looked at";
  const times = count ? counted(count, "time") : "";
  const amount = info.kind === "counts" && rating !== count ? `${number(rating)} in all` : "";
  return [times, amount].filter(Boolean).join(", ");
}

function entry(info, item) {
  const summary = figure(deed(info, item), item.last_time && day(item.last_time));
  return row(info, item, h("div", { class: "deed" }, summary));
}

function historyTools(info, answer) {
  const { q, latestFirst } = state.inHistory;
  const names = { most: info.kind === "ratings" ? "Highest" : "Most often", latest: "Latest" };
  const isDated = latestFirst || answer.value?.rows.some((item) => item.last_time);
  const choose = (chosen) => narrowHistory({ latestFirst: chosen === "latest" });
  return h(
    "div",
    { id: "history-tools" },
    searchBox("history", "Find in this history", q, (text) => narrowHistory({ q: text })),
    isDated && tabs("Order", Object.keys(names), names, latestFirst ? "latest" : "most", choose),
  );
}

export function usersHistory(info) {
  const back = quiet("Back to visitor", () => go({ user: null }));
  if (isUnknownUser()) {
    const note = h("p", { id: "history-note", class: "muted" }, "The service has no history for this id.");
    return card("history", `Unknown user ${state.user}`, back, note);
  }
  const { q, latestFirst } = state.inHistory;
  const order = latestFirst ? "time" : info.kind === "ratings" ? "value" : "count";
  const query = { user: state.user, q: q.trim(), order };
  const answer = askPages("history", PAGE, { path: "ratings", query, withFacts: true }, state.user);
  const { rows: shown = [], total = 0 } = answer.value ?? {};
  // Each click doubles the rows, so that a long history takes few.
  const more = shown.length < total && quiet("Show more", () => showMore("history", state.pages.history));
  return card(
    "history",
    `History of user ${state.user}`,
    back,
    historyTools(info, answer),
    total > 0 && h("p", { id: "history-note", class: "muted", role: "status" }, extent(answer.value, nounOf(info))),
    searchedFor(answer),
    rows("history", answer, (item) => entry(info, item), "Nothing in this history matches.", more),
  );
}
