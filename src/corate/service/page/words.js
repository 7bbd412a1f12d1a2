// Numbers and sentences as the page shows them.

import { state } from "./state.js";

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const day = (time) => time.slice(0, "2024-01-31".length);
export const shortDay = (time) => new Date(time).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
export const label = (column) => column.replaceAll("_", " ");
export const nameOf = (item) => item.title || item.item;
export const whom = () => (state.user === null ? "you" : `user ${state.user}`);
export const nounOf = (info) => (info.kind === "ratings" ? "rating" : "item");
export const prediction = (info, value) => value.toFixed(info.high - info.low > 30 ? 0 : 1);

/** The service words a reason for its reader. Of another user it must say "they", and leave the titles as they are. */
export function reason(text) {
  if (state.user === null) return capitalised(text);
  return capitalised(text.replace(/^(because )?you\b/, "$1they").replaceAll(" in your cart", " in the cart"));
}
