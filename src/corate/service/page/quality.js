// How well each model foresaw what users did after its fit, and how the latest refit stands.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { counted, number, shortDay } from "./words.js";

const MOST_MODELS = 60;

function refitNote({ state, reason, error }) {
  if (state === "held") return h("p", { id: "refit", class: "alarm" }, `The latest refit was held back, and the old model goes on. ${reason}`);
  if (state === "failed") return h("p", { id: "refit", class: "alarm" }, `The latest refit failed. ${error}`);
  return h("p", { id: "refit", class: "muted" }, state === "running" ? "A refit is under way." : "The latest model is in service.");
}

function hitRates(models) {
  const shown = models.slice(-MOST_MODELS);
  const isOneDay = shortDay(shown[0].time) === shortDay(shown.at(-1).time);
  const hour = (time) => `${new Date(time).toISOString().slice(11, 16)} UTC`;
  const column = ({ time, users, hit_rate: rate }) => ({
    label: isOneDay ? hour(time) : shortDay(time),
    parts: [{ name: `Of ${counted(users, "user")}`, colour: "all", value: 100 * rate }],
  });
  return chart("hit-rates", "Each model's share of good guesses", shown.map(column), (value) => `${number(value)}%`, 1);
}

export function quality(models, refit, note) {
  const explanation = models?.length
    ? "The share of active users who went on to take something from their top ten. Steady is good; look into a fall."
    : "Each model is judged at the next refit, on what users did meanwhile. None has been judged yet.";
  return h(
    "section",
    { id: "quality", class: "card" },
    h("div", { class: "heading" }, h("h2", {}, "Each model's quality")),
    refit && refitNote(refit),
    note || h("div", {}, models.length > 0 && hitRates(models), h("p", { class: "muted note" }, explanation)),
  );
}
