// Act once on a double press, since another row may have moved under the pointer or into the focus.

const DOUBLE_PRESS = 500; // milliseconds
const SAME_PLACE = 5; // pixels
let lastPress = null;

// A press by Enter or Space is a click with no count. Any other key between two of them shows that both are meant.
const isByKey = (event) => event.detail === 0;
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Enter" && key !== " ") lastPress = null;
});

function repeats(event) {
  if (event.detail > 1) return true;
  if (!lastPress || event.timeStamp - lastPress.timeStamp >= DOUBLE_PRESS) return false;
  if (isByKey(event) || isByKey(lastPress)) return isByKey(event) && isByKey(lastPress);
  return Math.hypot(event.clientX - lastPress.clientX, event.clientY - lastPress.clientY) < SAME_PLACE;
}

export const once = (act) => (event) => {
  const isRepeat = repeats(event);
  lastPress = event;
  if (!isRepeat) act(event);
};
