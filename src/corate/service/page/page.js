// The whole page is drawn from `state`, again after every change and every answer.

import { ask, errors, followResults, followService, forgetUnasked, hasCart } from "./answers.js";
import { finder, list } from "./cards.js";
import { h, patch } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { filters, footer, header, problem, shortcuts, unlock } from "./frame.js";
import { cart, usersHistory, visitorsHistory } from "./history.js";
import { dialog } from "./item.js";
import { results } from "./results.js";
import { failure } from "./rows.js";
import { start, state } from "./state.js";

function cards(info) {
  const own = state.user === null ? visitorsHistory(info) : usersHistory(info);
  const column = h("div", { class: "column" }, finder(info), hasCart(info) && cart(info), own);
  return h("main", {}, column, list(info));
}

function page() {
  const { value, error } = ask("info", { path: "info" });
  const info = value?.rows;
  const showsResults = state.view === "results";
  const [main, item] = !info ? [] : showsResults ? [results()] : [cards(info), dialog(info, problem)];
  if (errors().some((each) => each.status === 401)) return [null, header(null), unlock()];
  if (!info) return [null, header(null), problem() || (error && failure(error))];
  if (showsResults) return [null, header(info), problem(), null, main, footer()];
  return [shortcuts(info), header(info), !state.item && problem(), filters(info), main, footer(), item];
}

start(() => {
  keepingFocus(() => patch(document.getElementById("page"), page()));
  forgetUnasked();
});
followService();
followResults();
