// Text from the data only ever goes into text nodes and attributes, never into markup.

const PAGE = 10;
const MOST_LISTED = 200;
const MOST_TERMS = 6;

const byId = (id) => document.getElementById(id);
const state = { key: "", info: null, user: null, rated: new Map(), listed: PAGE, found: [], open: null };
const latest = {};

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child));
  return node;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const short = (number) => String(Number(number.toPrecision(4)));
const nameOf = (item) => item.title ?? item.item;
const hasRatings = () => state.info.kind === "ratings";

async function api(path, { query = [], body } = {}) {
  const headers = state.key ? { Authorization: `Bearer ${state.key}` } : {};
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { headers, ...sending }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `The service answered ${response.status}.` }));
  throw Object.assign(new Error(error), { status: response.status });
}

function complain(message) {
  Object.assign(byId("problem"), { textContent: message, hidden: !message });
}

/** Fetch and draw one part of the page. An answer that a later one has overtaken is dropped. */
async function update(part, fetching, draw) {
  const turn = (latest[part] = Symbol());
  try {
    const answer = await fetching();
    if (turn !== latest[part]) return;
    complain("");
    draw(answer);
  } catch (error) {
    if (turn !== latest[part]) return;
    if (error.status === 401) lock();
    else complain(error.message);
  }
}

/** Add each row's facts from the items file. */
async function described(rows) {
  const items = new Map();
  for (let start = 0; start < rows.length; start += 50) {
    const query = rows.slice(start, start + 50).map((row) => ["item", row.item]);
    for (const item of await api("items", { query })) items.set(item.item, item);
  }
  return rows.map((row) => ({ ...items.get(row.item), ...row }));
}

function factsOf(item) {
  const facts = Object.values(item.facts ?? {}).filter(Boolean).slice(0, 3);
  const audience = item.users === undefined ? [] : [counted(item.users, hasRatings() ? "rating" : "user")];
  return [...facts.map((fact) => fact.replaceAll("|", ", ")), ...audience].join(" · ");
}

/** Replace a list's rows, and keep the keyboard's place in it. */
function fill(list, rows, empty) {
  const focused = document.activeElement;
  const place = [...list.children].findIndex((row) => row.contains(focused));
  const control = place < 0 ? -1 : [...list.children[place].querySelectorAll("button")].indexOf(focused);
  list.replaceChildren(...(rows.length || !empty ? rows : [element("li", { className: "empty" }, empty)]));
  if (place < 0) return;
  const row = rows[Math.min(place, rows.length - 1)];
  (row?.querySelectorAll("button")[control] ?? byId("search")).focus({ preventScroll: true });
}

function starValues() {
  const { low, high } = state.info;
  const fifths = low > 0 && low <= high / 5;
  const values = [0, 1, 2, 3, 4].map((step) => (fifths ? (high * (step + 1)) / 5 : low + ((high - low) * step) / 4));
  return [...new Set(values)];
}

function rater(item) {
  if (state.user !== null) return null;
  const given = state.rated.get(item.item)?.rating;
  if (!hasRatings()) {
    const picked = given !== undefined;
    const labels = { ariaLabel: `Add ${nameOf(item)}`, ariaPressed: String(picked) };
    const onclick = () => rate(item, picked ? undefined : null);
    return element("button", { className: "pick", onclick, ...labels }, picked ? "Added" : "Add");
  }
  const stars = starValues().map((value, place) =>
    element("button", {
      className: value <= given ? "lit" : "",
      title: value === given ? "Remove this rating" : `Rate ${short(value)}`,
      ariaLabel: `Rate ${short(value)}`,
      ariaPressed: String(value === given),
      tabIndex: value === given || (given === undefined && place === 0) ? 0 : -1,
      onclick: () => rate(item, value === given ? undefined : value),
      onkeydown: (event) => stars[place + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]?.focus(),
    }),
  );
  return element("div", { className: "stars", role: "toolbar", ariaLabel: `Rate ${nameOf(item)}` }, ...stars);
}

function about(item) {
  return element(
    "div",
    { className: "about" },
    element("button", { className: "title", dir: "auto", onclick: () => openItem(item) }, nameOf(item)),
    factsOf(item) && element("p", { className: "facts", title: factsOf(item) }, factsOf(item)),
    item.because && element("p", { className: "because" }, item.because),
  );
}

const figure = (text, caption) => element("div", { className: "figure" }, text, element("small", {}, caption));

function rate(item, rating) {
  const { title, facts, users } = item;
  if (rating === undefined) state.rated.delete(item.item);
  else state.rated.set(item.item, { item: item.item, title, facts, users, rating });
  drawFound();
  showHistory();
  showList();
  if (byId("item").open) showItem();
}

const visitor = () => Object.fromEntries([...state.rated].map(([item, { rating }]) => [item, rating]));

function drawFound() {
  const rows = state.found.map((item) => element("li", {}, about(item), rater(item)));
  fill(byId("found"), rows, "Nothing matches.");
}

function showFound() {
  const q = byId("search").value.trim();
  update("found", () => api("items", { query: { q, n: 30 } }), (items) => {
    state.found = items;
    byId("found-note").textContent = q ? `${items.length}${items.length === 30 ? "+" : ""} found` : "Best known first";
    byId("found").scrollTop = 0;
    drawFound();
  });
}

function showHistory() {
  const { user, rated } = state;
  const noun = hasRatings() ? "rating" : "item";
  const history = () => (user === null ? [...rated.values()].reverse() : api("ratings", { query: { user } }));
  update("history", history, (items) => {
    byId("history-title").textContent = user === null ? `Your ${noun}s` : `History of user ${user}`;
    byId("reset").textContent = user === null ? "Clear" : "Back to visitor";
    byId("reset").hidden = user === null && !items.length;
    const size = items.length < 1000 ? counted(items.length, noun) : `The top ${counted(items.length, noun)}`;
    byId("history-note").textContent = user !== null && items.length ? size : "";
    const value = ({ rating }) =>
      rating !== null && state.info.kind !== "events" && figure(short(rating), hasRatings() ? "rated" : "count");
    const rows = items.map((item) => element("li", {}, about(item), rater(item) ?? value(item)));
    fill(byId("history"), rows, user === null ? "None yet." : "This user has no history.");
  });
}

function showList() {
  const { user, listed } = state;
  const chosen = [...byId("filters").children].filter((select) => select.value);
  const where = Object.fromEntries(chosen.map((select) => [select.name, select.value]));
  const body = { ...(user === null ? { rated: visitor() } : { user }), n: listed + 1, why: true, where };
  update("list", async () => described(await api("recommend", { body })), (items) => {
    const personal = items.some((item) => item.source === "model");
    const whom = user === null ? "you" : `user ${user}`;
    const invitation = user === null && !state.rated.size;
    byId("list-title").textContent = personal || !items.length ? `Recommended for ${whom}` : "Popular with everyone";
    byId("list-note").textContent = invitation
      ? `${hasRatings() ? "Rate" : "Add"} something, and this list becomes yours.`
      : user === null && `From your ${counted(state.rated.size, hasRatings() ? "rating" : "item")}.` || "";
    const decimals = state.info.high - state.info.low > 30 ? 0 : 1;
    const rows = items.slice(0, listed).map((item) =>
      element(
        "li",
        {},
        element("span", { className: "rank", ariaHidden: "true" }, String(item.rank)),
        about(invitation ? { ...item, because: null } : item),
        item.predicted !== undefined && figure(item.predicted.toFixed(decimals), "predicted"),
        rater(item),
      ),
    );
    fill(byId("list"), rows, "Nothing is left to recommend.");
    byId("more").hidden = items.length <= listed || listed >= MOST_LISTED;
  });
}

function drawTerms(terms) {
  const size = (term) => Math.abs(term.contribution);
  const sorted = terms.filter((term) => term.kind !== "offset").sort((a, b) => size(b) - size(a));
  const largest = sorted.slice(0, MOST_TERMS).filter((term) => size(term) >= size(sorted[0]) / 100);
  const rows = largest.map((term) => {
    const name = term.kind === "user" ? `User ${term.id}` : (term.title ?? term.id);
    const bar = element("div", { className: term.contribution < 0 ? "bar against" : "bar" });
    bar.style.width = `${(100 * size(term)) / size(largest[0])}%`;
    const amount = `${term.contribution < 0 ? "−" : "+"}${size(term).toPrecision(2)}`;
    return element("li", {}, element("span", { title: name }, name), bar, element("span", {}, amount));
  });
  byId("terms").replaceChildren(...rows);
  byId("reasons").hidden = !rows.length;
}

function showItem() {
  const { user, open } = state;
  const { item } = open;
  const whose = user === null ? { body: { rated: visitor(), item } } : { query: { user, item } };
  const answers = () =>
    Promise.all([
      api("similar", { query: { item, n: 8 } }).then(described),
      api("explain", whose),
      described([{ item }]),
    ]);
  update("item", answers, ([similar, terms, [whole]]) => {
    byId("item-title").textContent = nameOf(open);
    byId("item-facts").textContent = factsOf(whole);
    fill(byId("item-rating"), [element("div", {}, rater(whole))]);
    drawTerms(terms.filter((term) => term.kind !== "item" || term.id !== item));
    const row = (other) => element("li", {}, about(other), figure(other.similarity.toFixed(2), "similarity"));
    fill(byId("similar"), similar.map(row), "Nothing is similar enough.");
    if (!open.shown) {
      if (!byId("item").open) byId("item").showModal();
      byId("item-title").focus();
      open.shown = true;
    }
  });
}

function openItem({ item, title }) {
  state.open = { item, title };
  showItem();
}

function showWho() {
  state.user = new URLSearchParams(location.hash.slice(1)).get("user")?.trim() || null;
  state.listed = PAGE;
  byId("user").value = state.user ?? "";
  byId("finder").hidden = state.user !== null;
  showHistory();
  showList();
}

function reveal(unlocked) {
  for (const part of document.querySelectorAll("main, footer, #who")) part.hidden = !unlocked;
  byId("unlock").hidden = unlocked;
}

function lock() {
  complain(state.key ? "That is not the key." : "");
  reveal(false);
  byId("key").focus();
  byId("key").select();
}

function start() {
  update("info", () => api("info"), (info) => {
    state.info = info;
    const sizes = info.ratings ? [counted(info.ratings, info.kind.slice(0, -1)), counted(info.users, "user")] : [];
    byId("summary").textContent = [...sizes, counted(info.items, "item"), `model ${info.model}`].join(" · ");
    byId("finder-title").textContent = hasRatings() ? "Rate what you know" : "Add what you like";
    byId("some-users").replaceChildren(...info.some_users.map((user) => new Option(user, user)));
    const filter = ([name, values]) =>
      element(
        "select",
        { name, ariaLabel: `Filter by ${name}` },
        new Option(`${name[0].toUpperCase()}${name.slice(1)}: all`, ""),
        ...values.map((value) => new Option(value, value)),
      );
    byId("filters").replaceChildren(...Object.entries(info.filters).map(filter));
    reveal(true);
    showFound();
    showWho();
  });
}

function onSubmit(form, act) {
  byId(form).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

onSubmit("unlock", () => {
  state.key = byId("key").value.trim();
  start();
});
onSubmit("who", () => (location.hash = new URLSearchParams({ user: byId("user").value.trim() })));
window.onhashchange = () => state.info && showWho();
byId("search").oninput = showFound;
byId("filters").onchange = () => {
  state.listed = PAGE;
  showList();
};
byId("more").onclick = () => {
  state.listed += PAGE;
  showList();
};
byId("reset").onclick = () => {
  byId("history-title").focus();
  if (state.user !== null) {
    location.hash = "";
    return;
  }
  state.rated.clear();
  drawFound();
  showWho();
};
byId("close").onclick = () => byId("item").close();
byId("item").onclose = () => delete latest.item;
byId("item").onclick = ({ target, clientX, clientY }) => {
  const { left, right, top, bottom } = byId("item").getBoundingClientRect();
  if (target === byId("item") && (clientX < left || clientX > right || clientY < top || clientY > bottom)) target.close();
};
start();
