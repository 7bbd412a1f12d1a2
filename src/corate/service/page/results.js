// The Results view.

import { ask } from "./answers.js";
import { h } from "./dom.js";
import { earnings, PERIODS } from "./earnings.js";
import { experiments } from "./experiments.js";
import { quality } from "./quality.js";
import { failure } from "./rows.js";
import { state } from "./state.js";

const MADE_UP = "All that is named “made-up” is simulated, and says nothing of how well corate does.";
const FEWEST_DAYS = 3; // with fewer, each model has its own column

const noteFor = ({ value, error }) => (error ? failure(error) : !value && h("p", { class: "muted note" }, "Loading…"));

export function results() {
  const days = Object.hasOwn(PERIODS, state.days) ? state.days : "28";
  const sums = ask("results", { path: "results", query: { by: "day", days } }, "results");
  const tests = ask("experiments", { path: "experiments" });
  const daily = ask("daily quality", { path: "quality", query: { by: "day" } });
  const models = daily.value?.rows.length < FEWEST_DAYS ? ask("quality", { path: "quality" }) : daily;
  const refit = ask("refit", { path: "refit" });
  const isMadeUp = [sums, tests].some((answer) => answer.value?.rows.some((row) => row.made_up));
  return h(
    "main",
    { id: "results", key: "results" },
    isMadeUp && h("p", { id: "made-up" }, h("strong", {}, "Made-up traffic. "), MADE_UP),
    earnings(sums.value?.rows, days, noteFor(sums)),
    experiments(tests.value?.rows, noteFor(tests)),
    quality(models.value?.rows, refit.value?.rows, noteFor(models)),
  );
}
