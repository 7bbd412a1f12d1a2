// The buttons that rate an item, add it to the visitor's history, and put it in the cart.

import { hasCart } from "./answers.js";
import { h } from "./dom.js";
import { once } from "./presses.js";
import { add, adjust, held, remove, state } from "./state.js";
import { nameOf, number } from "./words.js";

const STARS = 5;
const steps = (count) => Array.from({ length: count }, (_, step) => step);

/** Return the ratings that can be given, and whether each is half a star. */
function ratingChoices({ low, high, whole_ratings: whole }) {
  const star = high / STARS;
  const startsAtFirstStar = low <= star && (low > 0 || (low === 0 && high >= STARS));
  if (!startsAtFirstStar) {
    const values = steps(STARS).map((step) => low + ((high - low) * step) / (STARS - 1));
    return { values: [...new Set(values)], halves: false };
  }
  const halves = !whole || Number.isInteger(star / 2);
  const count = halves ? 2 * STARS : STARS;
  return { values: steps(count).map((step) => Math.max(low, (high * (step + 1)) / count)), halves };
}

function stars(info, item) {
  const given = held("rated", item)?.rating ?? undefined;
  const { values, halves } = ratingChoices(info);
  const star = (value, place) =>
    h("button", {
      class: value <= given && "lit",
      title: `Rate ${number(value)}`,
      "aria-label": `Rate ${number(value)}`,
      "aria-pressed": String(value === given),
      "data-skip": given === undefined ? place > 0 : value !== given,
      onclick: once(() => add("rated", item, value)),
    });
  const group = { class: halves ? "stars halves" : "stars", role: "group", "aria-label": `Rate ${nameOf(item)}` };
  return h("div", group, ...values.map(star));
}

export function remover(part, item) {
  const onclick = once(() => remove(part, item));
  return h("button", { class: "quiet remove", "aria-label": `Remove ${nameOf(item)}`, onclick }, "Remove");
}

function toggle(part, item, [off, on], afterAdding = () => {}) {
  const pressed = Boolean(held(part, item));
  const onclick = once(() => {
    if (pressed) return remove(part, item);
    add(part, item);
    afterAdding();
  });
  const labels = { "aria-label": `${off}: ${nameOf(item)}`, "aria-pressed": String(pressed) };
  return h("button", { class: "pick", onclick, ...labels }, pressed ? on : off);
}

function historyControls(info, item) {
  if (info.kind === "ratings") return [stars(info, item), held("rated", item) && remover("rated", item)];
  return [toggle("rated", item, hasCart(info) ? ["I bought this", "Bought"] : ["Add", "Added"])];
}

function cartControl(item) {
  if (item.available === false && !held("cart", item)) return null;
  const showCartList = () => state.item || adjust({ mode: "cart" });
  return toggle("cart", item, ["Add to cart", "In cart"], showCartList);
}

export function controls(info, item) {
  const isVisitor = state.user === null;
  if (!isVisitor && !hasCart(info)) return null;
  const forHistory = isVisitor ? historyControls(info, item) : [];
  return h("div", { class: "controls" }, ...forHistory, hasCart(info) && cartControl(item));
}
