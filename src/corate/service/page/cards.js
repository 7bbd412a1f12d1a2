// The cards that the service fills: search, and the list.

import { ask, askPages, chosenMode, hasCart, modesOf, whose } from "./answers.js";
import { card, extent, quiet, searchBox, searchedFor } from "./card.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import { isUnknownUser } from "./history.js";
import { figure, row, rows, tabs } from "./rows.js";
import { adjust, go, showMore, state } from "./state.js";
import { capitalised, counted, nounOf, prediction, whom } from "./words.js";

const FOUND = 30;
const LISTED = 10;
const MOST_LISTED = 990;
const TYPING = 120; // milliseconds to wait for the next letter

const more = (part) => quiet("Show more", () => showMore(part));

function invitation(info) {
  if (info.kind === "ratings") return "Rate what you know";
  return hasCart(info) ? "Mark what you bought" : "Add what you like";
}

/** Say why a search is empty, which may be the filters' doing. */
function noMatch(q) {
  if (!state.where.length) return "Nothing matches.";
  const { value } = ask("unfiltered", { path: "items", query: { q, n: 1 } });
  if (!value) return null;
  if (!value.total) return "Nothing matches, even without the filters.";
  const cause = `The filter ${state.where.join(" and ")} hides ${counted(value.total, "result")}. `;
  return h("p", {}, cause, quiet("Clear the filters", () => go({ where: [] })));
}

function results(info, q, answer) {
  const { rows: shown, total } = answer.value ?? {};
  const drawRow = (item) => row(info, item, controls(info, item));
  return rows("found", answer, drawRow, total === 0 && noMatch(q), shown?.length < total && more("found"));
}

export function finder(info) {
  const q = state.q.trim();
  const question = { path: "items", query: { q, where: state.where }, pause: q ? TYPING : 0 };
  // Beside a user's history, rows that nobody asked for would only push it down.
  const answer = (q || state.user === null) && askPages("found", FOUND, question, state.where);
  const note = answer.value && (q || state.where.length ? extent(answer.value, "result") : "Best known first");
  return card(
    "found",
    state.user === null ? invitation(info) : "Find an item",
    h("span", { id: "found-note", class: "muted", role: "status" }, note),
    searchBox("found", "Search", state.q, (text) => adjust({ q: text })),
    answer && searchedFor(answer),
    answer && results(info, q, answer),
  );
}

function listTitle(mode, personal) {
  if (mode === "trending") return "Trending now";
  if (mode === "again") return `Due again for ${whom()}`;
  if (!personal || (mode !== "cart" && isUnknownUser())) return "Popular with everyone";
  if (mode === "cart") return "Goes with the cart";
  return `${mode === "next" ? "Up next" : "Recommended"} for ${whom()}`;
}

function listNote(info, mode) {
  if (mode === "cart") return `From the ${counted(state.cart.length, "item")} in the cart.`;
  if (mode === "trending") return "What is popular now, the same for anyone.";
  if (isUnknownUser()) return `Nothing is known of ${whom()}, so this is what any newcomer gets.`;
  if (state.user === null && !state.rated.length) return `${invitation(info)}, and this list becomes yours.`;
  const what = { "for-you": `New to ${whom()}`, next: "Likely to come next", again: "The most due first" }[mode];
  return state.user === null ? `${what}, from your ${counted(state.rated.length, nounOf(info))}.` : `${what}.`;
}

export function list(info) {
  const [mode, n] = [chosenMode(info), Math.min(MOST_LISTED, LISTED * state.pages.list)];
  const body = { ...whose(info), where: state.where, n: n + 1, why: true };
  const answer = ask("list", { path: "recommend", body, withFacts: true }, [state.user, mode, state.where]);
  const found = answer.value?.rows ?? [];
  const personal = !found.length || found.some((item) => item.source !== "popular");
  const names = {
    "for-you": state.user === null ? "For you" : "For them",
    next: "Next",
    again: hasCart(info) ? "Buy again" : "Again",
    trending: "Trending",
    cart: "Cart",
  };
  const drawRow = (item) =>
    row(
      info,
      personal && mode !== "trending" ? item : { ...item, because: null },
      typeof item.predicted === "number" && figure(prediction(info, item.predicted), "predicted"),
      controls(info, item),
    );
  const shown = { ...answer, value: answer.value && { rows: found.slice(0, n) } };
  const empty = capitalised(answer.value?.empty || "Nothing is left to recommend.");
  return card(
    "list",
    listTitle(mode, personal),
    tabs("Kind of list", modesOf(info), names, mode, (chosen) => go({ mode: chosen })),
    h("p", { id: "list-note", class: "muted", role: "status" }, listNote(info, mode)),
    rows("list", shown, drawRow, empty, found.length > n && n < MOST_LISTED && more("list")),
  );
}
