// The keyboard. A key that has a button presses it, so it does nothing while that is disabled.
import { $ } from "../console.js";

const BUTTONS = {
  n: "add", "+": "grow", "=": "grow", "-": "shrink", d: "redraw", x: "erase", l: "level", delete: "remove", backspace: "remove",
  u: "undo", o: "outlines", z: "zoom", p: "prior",
};

// `others` has a function for each further key, by its name in lower case.
export function listenToKeys(others) {
  const presses = Object.entries(BUTTONS).map(([key, id]) => [key, () => $(id)?.click()]);
  const keys = { ...Object.fromEntries(presses), ...others };
  document.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    const isArrow = key.startsWith("arrow");
    // Only arrows repeat, or a held key would judge lesions as fast as they are drawn.
    if (event.repeat && key === "enter") event.preventDefault();
    const isForControl = event.target === $("floor") ? isArrow : event.target === $("new-level") && key !== "escape";
    if (!keys[key] || event.ctrlKey || event.metaKey || event.altKey || isForControl) return;
    event.preventDefault();
    if (isArrow || !event.repeat) keys[key]();
  };
}
