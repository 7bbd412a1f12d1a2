// What stands around the cards: the header, the filters, the error and the form for the key.

import { errors, hasCart, refresh } from "./answers.js";
import { form, h } from "./dom.js";
import { tabs } from "./rows.js";
import { go, keep, state, type } from "./state.js";
import { capitalised, counted, label, nounOf, number } from "./words.js";

const VIEWS = { lists: "Lists", results: "Results" };

function field(name, properties) {
  const oninput = ({ target }) => type(name, target.value);
  return h("input", { id: name, autocomplete: "off", required: true, value: state.typed[name], oninput, ...properties });
}

function summary(info) {
  const [count, noun] = info.kind === "ratings" ? [info.ratings, "rating"] : [info.events, "event"];
  const sizes = count ? [counted(count, noun), counted(info.users, "user")] : [];
  const unavailable = `${number(info.unavailable_items)} ${hasCart(info) ? "sold out" : "unavailable"}`;
  const items = counted(info.listable_items, "item") + (info.unavailable_items ? ` (${unavailable})` : "");
  return [...sizes, items, `model ${info.model}`].join(" · ");
}

function lookAtUser() {
  const user = state.typed.user.trim() || null;
  if (user === state.user && state.view === "lists") refresh();
  else go({ user, view: "lists" });
}

export function header(info) {
  return h(
    "header",
    {},
    h("h1", {}, h("img", { src: "icon.svg", alt: "", width: 30, height: 30 }), "corate"),
    info && tabs("View", Object.keys(VIEWS), VIEWS, state.view, (view) => go({ view })),
    h("p", { id: "summary", class: "muted" }, info && summary(info)),
    info &&
      form(
        { id: "who" },
        lookAtUser,
        field("user", { list: "some-users", placeholder: "User id", "aria-label": "Look at a user", maxlength: 256 }),
        h("datalist", { id: "some-users" }, ...info.some_users.map((user) => h("option", {}, user))),
        h("button", {}, "Look at user"),
      ),
  );
}

/** Buttons that jump to a card: a bar at the foot of a phone, and elsewhere the keyboard's first stop. */
export function shortcuts(info) {
  const jump = (id, text) => {
    const onclick = () => {
      document.getElementById(`${id}-card`).scrollIntoView();
      document.getElementById(`${id}-title`).focus({ preventScroll: true });
    };
    return h("button", { class: `to-${id}`, onclick }, text);
  };
  const own = state.user === null ? `${capitalised(nounOf(info))}s (${state.rated.length})` : "History";
  return h(
    "nav",
    { "aria-label": "Parts of the page" },
    jump("found", "Find"),
    jump("history", own),
    hasCart(info) && state.cart.length > 0 && jump("cart", `Cart (${state.cart.length})`),
    jump("list", "Go to the list"),
  );
}

export function filters(info) {
  if (!info.columns.length) return null;
  const without = (condition) => state.where.filter((each) => each !== condition);
  const inMenus = new Set();
  const menu = ([column, values]) => {
    const chosen = state.where.find((each) => values.some((value) => each === `${column}=${value}`)) ?? "";
    const onchange = ({ target }) => go({ where: [...without(chosen), target.value].filter(Boolean) });
    inMenus.add(chosen);
    return h(
      "select",
      { key: column, class: chosen && "chosen", "aria-label": `Filter by ${column}`, value: chosen, onchange },
      h("option", { value: "" }, `${capitalised(label(column))}: all`),
      ...values.map((value) => h("option", { value: `${column}=${value}` }, value)),
    );
  };
  const chip = (condition) => {
    const onclick = () => go({ where: without(condition) });
    return h("button", { key: condition, class: "chosen", "aria-label": `Remove ${condition}`, onclick }, `${condition} ×`);
  };
  const addCondition = () => {
    const condition = state.typed.condition.trim();
    state.typed.condition = "";
    go({ where: [...without(condition), condition].filter(Boolean) });
  };
  const [column, values = ["VALUE"]] = Object.entries(info.filters)[0] ?? [info.columns[0]];
  const hint = { placeholder: `Type a filter: ${column}!=${values.at(-1)}`, title: `Columns: ${info.columns.join(", ")}` };
  return h(
    "div",
    { id: "filters", role: "group", "aria-label": "Filters" },
    ...Object.entries(info.filters).map(menu),
    ...state.where.filter((condition) => !inMenus.has(condition)).map(chip),
    form({ key: "" }, addCondition, field("condition", { "aria-label": "Type a filter", maxlength: 256, ...hint })),
  );
}

/** The error stays for as long as any part of the page lacks its answer because of it. */
export function problem() {
  const error = errors().find((each) => each.passing);
  const again = h("button", { onclick: refresh }, "Try now");
  return error && h("p", { id: "problem", class: "problem", role: "alert" }, `${error.message} The page keeps trying.`, again);
}

export function unlock() {
  const tryKey = () => {
    const key = state.typed.key.trim();
    state.typed.key = "";
    keep({ key });
  };
  return form(
    { id: "unlock", class: "card" },
    tryKey,
    h("h2", {}, "This service needs its key"),
    h("p", { class: "muted" }, "Open the link that the service printed at its start, or enter the key. It stays in this tab only."),
    state.key && h("p", { id: "problem", class: "failure", role: "alert" }, "That is not the key."),
    h(
      "div",
      { class: "line" },
      field("key", { type: "password", placeholder: "Key", "aria-label": "Key", pattern: "[ -~]+" }),
      h("button", { class: "primary" }, "Unlock"),
    ),
  );
}

export function footer() {
  const forget = h("button", { class: "quiet", onclick: () => keep({ key: "" }) }, "Forget the key");
  return h("footer", { class: "muted" }, "What you do here stays in this tab. ", state.key && forget);
}
