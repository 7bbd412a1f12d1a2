// What the recorded lists earned: totals, a chart by day, and a table by placement.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { tabs } from "./rows.js";
import { adjust, state } from "./state.js";
import { number, shortDay } from "./words.js";

const DAY = 86_400_000; // milliseconds
const COLOURS = 6; // the last is for all further placements
export const PERIODS = { 7: "7 days", 28: "4 weeks", 90: "90 days" };

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const perHundred = (rows) => (100 * sum(rows, "clicks")) / Math.max(sum(rows, "lists"), 1);
const amount = (value) => number(Math.abs(value) >= 1000 ? Math.round(value) : value);
const MEASURES = {
  lists: { name: "Lists shown", of: (rows) => sum(rows, "lists") },
  clicks: { name: "Clicks", of: (rows) => sum(rows, "clicks") },
  rate: { name: "Clicks per 100 lists", of: perHundred, spell: (value) => value.toFixed(1) },
  purchases: { name: "Purchases", of: (rows) => sum(rows, "purchases") },
  revenue: { name: "Revenue", of: (rows) => sum(rows, "revenue") },
};

function tiles(rows, chosen) {
  const tile = ([measure, { name, of, spell = amount }]) =>
    h(
      "button",
      { "aria-pressed": String(measure === chosen), onclick: () => adjust({ measure }) },
      h("strong", {}, spell(of(rows))),
      h("span", { class: "muted" }, name),
    );
  return h("div", { id: "totals", role: "group", "aria-label": "What to plot" }, ...Object.entries(MEASURES).map(tile));
}

/** Return {name, colour, rows} for each placement, the busiest first. */
function placementsOf(rows) {
  const groups = [...Map.groupBy(rows, (row) => row.placement)].sort((a, b) => sum(b[1], "lists") - sum(a[1], "lists"));
  return groups.map(([name, own], place) => ({ name, colour: Math.min(place, COLOURS - 1), rows: own }));
}

function byDay(rows, placements, measure, days) {
  const { name, of } = MEASURES[measure];
  const rowsOn = Map.groupBy(rows, (row) => row.day);
  const column = (_, place) => {
    const day = new Date(Date.now() - (days - 1 - place) * DAY).toISOString().slice(0, 10);
    const ofDay = rowsOn.get(day) ?? [];
    const part = (each) => ({ ...each, value: of(ofDay.filter((row) => row.placement === each.name)) });
    // Rates cannot be stacked.
    const parts = measure === "rate" ? [{ name: "All placements", colour: "all", value: of(ofDay) }] : placements.map(part);
    return { label: shortDay(day), parts };
  };
  return chart("by-day", `${name}, by day`, Array.from({ length: days }, column), amount, 1);
}

function table(placements) {
  const measures = Object.values(MEASURES);
  const row = ({ name, colour, rows }) =>
    h(
      "tr",
      { key: name },
      h("th", { scope: "row" }, h("span", { class: `swatch colour-${colour}` }), name),
      ...measures.map(({ of, spell = amount }) => h("td", {}, spell(of(rows)))),
    );
  const names = ["Placement", ...measures.map(({ name }) => name)];
  return h(
    "div",
    { class: "wide" },
    h(
      "table",
      { id: "placements" },
      h("thead", {}, h("tr", {}, ...names.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, ...placements.map(row)),
    ),
  );
}

function nothingYet() {
  return h(
    "div",
    { id: "no-results", class: "advice" },
    h("p", {}, "No list was recorded in this period. To record one, say where your site shows it:"),
    h("code", {}, "/api/recommend?user=7&placement=home"),
    h("p", {}, "Then post clicks and purchases as usual. To see this page filled with no site, run:"),
    h("code", {}, "corate serve demo-shop --made-up-traffic"),
  );
}

function figures(rows, days) {
  const usual = ["revenue", "clicks"].find((name) => sum(rows, name) > 0) ?? "lists"; // not every site sells
  const measure = Object.hasOwn(MEASURES, state.measure) ? state.measure : usual;
  const placements = placementsOf(rows);
  return h(
    "div",
    {},
    tiles(rows, measure),
    h("h3", {}, `${MEASURES[measure].name}, by day`),
    byDay(rows, placements, measure, days),
    table(placements),
    h(
      "p",
      { class: "muted note" },
      "A purchase counts for the list that led to it, less any return, on the day that the list was shown. ",
      "Some people would have bought anyway; an experiment with a holdout shows how many.",
    ),
  );
}

/** `note` stands in for rows that have not come. */
export function earnings(rows, days, note) {
  const periods = tabs("Period", Object.keys(PERIODS), PERIODS, days, (chosen) => adjust({ days: chosen }));
  return h(
    "section",
    { id: "earnings", class: "card" },
    h("div", { class: "heading" }, h("h2", {}, "What the lists earned"), periods),
    note || (rows.length ? figures(rows, Number(days)) : nothingYet()),
  );
}
