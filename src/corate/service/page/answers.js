// Drawing a part of the page says which question it shows. Only the answer to that very question is given back,
// so no part can show another user's rows, or rows from before a filter.

import { redraw, state } from "./state.js";

const PATIENCE = 30_000; // milliseconds
const LONGEST_PAUSE = 8000;
const LOOK_EVERY = 3000; // for a new model or posted items
const RESULTS_EVERY = 10_000;
const IDS_A_REQUEST = 25; // proxies limit the length of an address
const asked = new Set();

async function request({ path, query = {}, body }, signal) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const headers = state.key ? { Authorization: `Bearer ${state.key}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const options = { headers, signal, method: body ? "POST" : "GET", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}?${new URLSearchParams(pairs)}`, options);
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    throw { status: response.status, message: error ?? `The service answered ${response.status}.` };
  }
  const header = (name) => decodeURIComponent(response.headers.get(name) ?? "");
  return {
    rows: await response.json(),
    total: Number(header("X-Total-Count")),
    empty: header("Corate-Empty-Reason"),
    searchedFor: header("Corate-Searched-For"),
  };
}

/** Add each row's facts from the items file. */
async function described(rows, signal) {
  const requests = [];
  for (let start = 0; start < rows.length; start += IDS_A_REQUEST) {
    const item = rows.slice(start, start + IDS_A_REQUEST).map((row) => row.item);
    requests.push(request({ path: "items", query: { item } }, signal));
  }
  const items = new Map((await Promise.all(requests)).flatMap((found) => found.rows).map((item) => [item.item, item]));
  return rows.map((row) => ({ ...items.get(row.item), ...row }));
}

async function load(answer, pause = 0) {
  answer.attempt?.abort();
  const attempt = (answer.attempt = new AbortController());
  if (pause) await new Promise((resume) => setTimeout(resume, pause));
  const signal = AbortSignal.any([attempt.signal, AbortSignal.timeout(PATIENCE)]);
  try {
    const { rows } = answer.question; // a question that brings its own rows needs only their facts
    const value = rows ? { rows } : await request(answer.question, signal);
    if (answer.question.withFacts) value.rows = await described(value.rows, signal);
    if (attempt.signal.aborted) return;
    Object.assign(answer, { value, error: null, waiting: false });
  } catch ({ status, message }) {
    if (attempt.signal.aborted) return;
    const passing = !status || status >= 500 || status === 429;
    const error = { status, passing, message: status ? message : "The service does not answer." };
    Object.assign(answer, { value: null, error, waiting: false });
    if (passing) load(answer, Math.min(LONGEST_PAUSE, 1000 + pause));
  }
  redraw();
}

/**
 * Return {value, error, waiting} for a part's question, and fetch it if it is new.
 * While it waits, `value` is the part's last one if `subject` is unchanged, so that a list does not blink.
 */
export function ask(part, question, subject = question) {
  const [identity, about] = [question, subject].map((each) => JSON.stringify([state.key, each]));
  const last = state.answers.get(part);
  asked.add(part);
  if (last?.identity === identity) return last;
  last?.attempt.abort();
  const answer = { identity, about, question, value: last?.about === about ? last.value : null, waiting: true };
  state.answers.set(part, answer);
  load(answer, question.pause);
  return answer;
}

/** Ask for as many pages as a part shows, and return them as one answer. */
export function askPages(part, size, question, subject) {
  const pages = Array.from({ length: state.pages[part] }, (_, page) => {
    const query = { ...question.query, n: size, offset: page * size };
    return ask(`${part} ${page}`, { ...question, query }, subject);
  });
  const missing = pages.findIndex((page) => !page.value);
  const rows = pages.slice(0, missing < 0 ? undefined : missing).flatMap((page) => page.value.rows);
  return {
    value: pages[0].value && { ...pages[0].value, rows },
    error: pages.find((page) => page.error)?.error,
    waiting: pages.some((page) => page.waiting),
  };
}

/** Drop the answers of parts that the latest drawing left out. */
export function forgetUnasked() {
  for (const [part, answer] of state.answers) {
    if (asked.has(part)) continue;
    answer.attempt.abort();
    state.answers.delete(part);
  }
  asked.clear();
}

export const errors = () => [...asked].map((part) => state.answers.get(part).error).filter(Boolean);

/** Ask everything again, now. */
export function refresh() {
  for (const answer of state.answers.values()) {
    answer.waiting = true;
    load(answer);
  }
  redraw();
}

/** Ask everything again whenever the service has a new model or posted items, such as one that has sold out. */
export async function followService() {
  const shown = state.answers.get("info")?.value?.rows;
  if (shown && !document.hidden) {
    const now = await request({ path: "info" }, AbortSignal.timeout(PATIENCE)).catch(() => null);
    if (now && now.rows.revision !== shown.revision) refresh();
  }
  setTimeout(followService, LOOK_EVERY);
}

export function followResults() {
  const isIdle = () => ![...state.answers.values()].some((answer) => answer.waiting);
  setInterval(() => state.view === "results" && !document.hidden && isIdle() && refresh(), RESULTS_EVERY);
}

/** Return the fields that tell the service whom a list is for, and which list. */
export function whose(info) {
  const mode = chosenMode(info);
  const list = mode === "cart" ? { cart: state.cart.map(({ item }) => item) } : { mode };
  if (state.user !== null) return { user: state.user, ...list };
  if (info.kind !== "ratings" && state.rated.length) return { history: state.rated.map(({ item }) => item), ...list };
  if (mode === "next") return { history: state.rated.map(({ item, rating }) => ({ item, rating })), ...list };
  return { rated: Object.fromEntries(state.rated.map(({ item, rating }) => [item, rating])), ...list };
}

export const hasCart = (info) => info.baskets || info.relations.includes("together");
export const modesOf = (info) => (hasCart(info) && state.cart.length ? [...info.modes, "cart"] : info.modes);
export const chosenMode = (info) => (modesOf(info).includes(state.mode) ? state.mode : "for-you");
