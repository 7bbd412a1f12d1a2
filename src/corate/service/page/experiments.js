// Each experiment's verdict, and the range in which each arm's true lift lies.

import { h } from "./dom.js";
import { counted, number, shortDay } from "./words.js";

const percent = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const hasRange = (arm) => arm.low !== null && arm.high !== null;

/** Draw an arm's range on a scale from −reach to reach, with the control's line in the middle. */
function range({ lift, low, high }, reach) {
  const at = (share) => 50 + (48 * share) / reach;
  const side = low > 0 ? "better" : high < 0 ? "worse" : "unclear";
  return h(
    "div",
    { class: `range ${side}`, "aria-hidden": "true" },
    h("div", { class: "span", style: `left: ${at(low)}%; width: ${at(high) - at(low)}%` }),
    h("div", { class: "dot", style: `left: ${at(lift)}%` }),
  );
}

function armRow(experiment, arm, reach) {
  const isControl = arm === experiment.arms[0];
  const name = h("strong", {}, arm.arm, arm.arm === experiment.verdict && h("span", { class: "winner" }, "Winner"));
  const size = `${counted(arm.users, "user")} · ${number(arm.value)} ${experiment.metric} each`;
  const lift = hasRange(arm)
    ? [h("strong", {}, percent(arm.lift)), h("p", { class: "muted" }, `${percent(arm.low)} to ${percent(arm.high)}`)]
    : [h("p", { class: "muted" }, isControl ? "The control" : "Too few yet")];
  return h(
    "li",
    { key: arm.arm },
    h("div", {}, name, h("p", { class: "muted" }, size)),
    hasRange(arm) ? range(arm, reach) : h("div", { class: "range" }),
    h("div", { class: "lift" }, ...lift),
  );
}

function experiment(each) {
  const reach = Math.max(...each.arms.filter(hasRange).flatMap((arm) => [-arm.low, arm.high]), 0.01);
  const dates = each.ended ? `${shortDay(each.started)} to ${shortDay(each.ended)}` : `running since ${shortDay(each.started)}`;
  return h(
    "article",
    { key: each.name, class: "experiment" },
    h("p", {}, h("strong", {}, each.name), " ", h("span", { class: "muted" }, `at ${each.placement}, ${dates}`)),
    h("p", { class: each.verdict === null ? "summary" : "summary decided" }, each.summary),
    each.warning && h("p", { class: "failure" }, each.warning),
    h("ul", {}, ...each.arms.map((arm) => armRow(each, arm, reach))),
  );
}

export function experiments(rows, note) {
  const explanation = rows?.length
    ? "The true gain or loss is very likely within each bar. One that crosses the line could go either way. You may look as often as you like."
    : "There are none yet. An experiment gives some users another kind of list, or none, and says which earns more. POST /api/experiments starts one.";
  return h(
    "section",
    { id: "experiments", class: "card" },
    h("div", { class: "heading" }, h("h2", {}, "Experiments")),
    note || h("div", {}, ...rows.map(experiment), h("p", { class: "muted note" }, explanation)),
  );
}
