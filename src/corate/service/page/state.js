// The one state from which the page is drawn, and every way to change it.
// What a link or Back should bring back is in the address; what is private is in the tab's session storage.

const FIRST_PAGES = { found: 1, history: 1, list: 1 };
const WHOLE_HISTORY = { q: "", latestFirst: false };
const KEPT = ["key", "rated", "cart"];

export const state = {
  // In the address.
  view: "lists",
  measure: null, // what Results plots, once that is chosen
  days: "28",
  user: null, // null for the visitor
  mode: "for-you",
  where: [],
  q: "",
  item: null, // the open item
  relation: "alike",
  // Kept for the tab. `rated` and `cart` hold items, oldest first.
  key: "",
  rated: [],
  cart: [],
  // For this load only.
  pages: FIRST_PAGES,
  inHistory: WHOLE_HISTORY,
  cleared: { rated: [], cart: [] }, // what Undo brings back
  typed: { user: "", key: "", condition: "" },
  answers: new Map(), // by the part of the page that asked; see answers.js
};

let draw = () => {};
export const redraw = () => draw();

export function start(drawing) {
  draw = drawing;
  try {
    Object.assign(state, JSON.parse(sessionStorage.getItem("corate")));
  } catch {} // a browser may forbid storage, and then a reload starts afresh
  window.onpopstate = followAddress;
  followAddress();
}

/** A key in a link is taken out of the address at once, so that it is not copied or bookmarked with it. */
function followAddress() {
  const place = placeInAddress();
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) {
    state.key = key;
    save();
    history.replaceState(null, "", addressOf(place));
  }
  arrive(place);
}

function placeInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return {
    view: given.get("view") === "results" ? "results" : "lists",
    measure: given.get("measure"),
    days: given.get("days") ?? "28",
    user: given.get("user")?.trim() || null,
    mode: given.get("mode") ?? "for-you",
    where: given.getAll("where"),
    q: given.get("q") ?? "",
    item: given.get("item") || null,
    relation: given.get("relation") ?? "alike",
  };
}

function addressOf({ view, measure, days, user, mode, where, q, item, relation }) {
  const parts = [
    ["view", view !== "lists" && view],
    ["measure", measure],
    ["days", days !== "28" && days],
    ["user", user],
    ["mode", mode !== "for-you" && mode],
    ...where.map((condition) => ["where", condition]),
    ["q", q],
    ["item", item],
    ["relation", item && relation !== "alike" && relation],
  ];
  return `#${new URLSearchParams(parts.filter(([, value]) => value))}`;
}

function arrive(place) {
  const differs = (...names) => names.some((name) => name in place && String(place[name]) !== String(state[name]));
  state.pages = {
    found: differs("q", "where") ? 1 : state.pages.found,
    history: differs("user") ? 1 : state.pages.history,
    list: differs("user", "mode", "where") ? 1 : state.pages.list,
  };
  if (differs("user")) {
    state.typed.user = place.user ?? "";
    state.inHistory = WHOLE_HISTORY;
  }
  Object.assign(state, place);
  draw();
}

/** Move to another place, which Back undoes. */
export function go(place) {
  const address = addressOf({ ...state, ...place });
  // Counting the items opened in a row lets Close go back past them all.
  const opened = place.item && (!state.item || history.state?.opened) ? (history.state?.opened ?? 0) + 1 : 0;
  if (address !== addressOf(state)) history.pushState({ opened }, "", address);
  arrive(place);
}

/** Change the place with no new step for Back. */
export function adjust(place) {
  history.replaceState(history.state, "", addressOf({ ...state, ...place }));
  arrive(place);
}

export function closeItem() {
  if (!state.item) return;
  if (!history.state?.opened) return adjust({ item: null });
  history.go(-history.state.opened);
  arrive({ item: null });
}

function save() {
  try {
    sessionStorage.setItem("corate", JSON.stringify(Object.fromEntries(KEPT.map((name) => [name, state[name]]))));
  } catch {}
}

export function keep(changes) {
  Object.assign(state, changes);
  save();
  draw();
}

export function type(field, text) {
  state.typed[field] = text;
  draw();
}

export function showMore(part, pages = 1) {
  state.pages = { ...state.pages, [part]: state.pages[part] + pages };
  draw();
}

export function narrowHistory(changes) {
  state.inHistory = { ...state.inHistory, ...changes };
  state.pages = { ...state.pages, history: 1 };
  draw();
}

export const held = (part, item) => state[part].find((each) => each.item === item.item);

/** Put an item in `rated` or `cart`, or change its rating there. */
export function add(part, { item, title, facts, users }, rating = null) {
  const entry = { item, title, facts, users, rating };
  const others = held(part, entry) ? state[part] : [...state[part], entry];
  keep({ [part]: others.map((each) => (each.item === item ? entry : each)) });
}

export const remove = (part, item) => keep({ [part]: state[part].filter((each) => each.item !== item.item) });

export function clear(part) {
  state.cleared[part] = state[part];
  keep({ [part]: [] });
}

/** Bring back what was cleared, and keep what has been added since. */
export function undoClear(part) {
  const restored = state.cleared[part].filter((item) => !held(part, item));
  state.cleared[part] = [];
  keep({ [part]: [...restored, ...state[part]] });
}
