// Keyboard shortcuts. The dialog "Keys" in index.html lists them.

import { $ } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const REPEATING = /^(Arrow|[-+=zy]$)/i; // the keys that may be held down
const TYPED_IN = "select, input:not([type=radio], [type=checkbox])";
const HAS_OWN_KEYS = "button, summary, input"; // Space, Enter and the arrows

export function listenToKeys(session, timeline) {
  const press = (id) => () => $(id).click();
  const plain = {
    " ": press("play"),
    Home: press("rewind"),
    Enter: press("compose"),
    Escape: () => ($("work").hidden ? timeline.select(null) : $("cancel").click()),
    r: press("repeat"),
    k: () => session.keep(),
    m: () => timeline.toggle("mute"),
    s: () => timeline.toggle("solo"),
    e: () => timeline.toggle("tall"),
    f: press("fit"),
    "+": press("zoom-in"),
    "=": press("zoom-in"),
    "-": press("zoom-out"),
    "?": press("show-keys"),
  };

  function actionOf({ key, target, shiftKey, altKey, ctrlKey, metaKey }) {
    const name = key.length === 1 ? key.toLowerCase() : key;
    const isTyping = target.matches(TYPED_IN);
    if (altKey || document.querySelector("dialog[open]")) return null;
    if (ctrlKey || metaKey) {
      if (name === "o") return press("open");
      if (isTyping) return null;
      return { z: press(shiftKey ? "redo" : "undo"), y: press("redo") }[name];
    }
    if (isTyping) return name === "Escape" ? () => $("scroller").focus() : null;
    const isTheControls =
      name in ARROWS ? target.matches("input") : name === " " || name === "Enter";
    if (isTheControls && target.matches(HAS_OWN_KEYS)) return null;
    if (name in ARROWS) return () => timeline.moveSelection(...ARROWS[name], shiftKey);
    return /^\d$/.test(name) ? () => session.show(Number(name)) : plain[name];
  }

  document.addEventListener("keydown", (event) => {
    const action = event.key && actionOf(event); // filling in a form sends events with no key
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.test(event.key)) action();
  });

  // After a click with a pointer, Space plays, as in a sequencer, and does not click again.
  document.addEventListener("click", ({ detail, target }) => {
    const isSwitch = target.closest("button, summary, .tasks label, #cut");
    if (detail && isSwitch && !document.querySelector("dialog[open]")) {
      setTimeout(() => document.activeElement.matches(TYPED_IN) || $("scroller").focus());
    }
  });
}
