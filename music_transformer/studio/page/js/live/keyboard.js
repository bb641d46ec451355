// The player's keys: the computer's, those on the screen, and whatever a MIDI port passes on.

import { element } from "../dom.js";
import { clamp } from "../numbers.js";

const LETTERS = [..."AWSEDFTGYHUJKOLP"]; // by their places on a US keyboard, a semitone apart
const IS_BLACK = /[WETYUOP]/;
const OCTAVE_STEPS = { KeyZ: -1, KeyX: 1 };
const VELOCITY = 80;

/** Sends "key" and "pedal". Every key that goes down comes up once, before it goes down again. */
export class Keyboard extends EventTarget {
  isOn = false;
  #down = new Set(); // pitches
  #pedal = 0;
  #held = new Map(); // the pitch under each key of the computer, and under each pointer
  #lowest = 60;
  #keys;

  /** It draws its keys in `board`. */
  constructor(board) {
    super();
    this.#keys = LETTERS.map((letter, step) =>
      element(
        "div",
        {
          className: IS_BLACK.test(letter) ? "black" : "white",
          onpointerdown: (event) => this.#press(event.pointerId, step, event.timeStamp),
        },
        element("small"),
        letter,
      ),
    );
    board.append(...this.#keys);
    this.#show();
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, (event) => this.#lift(event.pointerId, event.timeStamp));
    }
    for (const type of ["keydown", "keyup"]) addEventListener(type, (event) => this.#onKey(event));
    addEventListener("blur", () => {
      for (const holder of this.#held.keys()) this.#lift(holder); // their key-ups go elsewhere
    });
  }

  /** With a velocity of 0 it comes up. `stamp` is an event's time stamp. */
  key(pitch, velocity, stamp) {
    if (!this.isOn) return;
    if (this.#down.delete(pitch)) this.#send("key", { pitch, velocity: 0, stamp });
    if (velocity) {
      this.#down.add(pitch);
      this.#send("key", { pitch, velocity, stamp });
    }
    this.#show();
  }

  pedal(value, stamp) {
    if (!this.isOn || value === this.#pedal) return;
    this.#pedal = value;
    this.#send("pedal", { value, stamp });
  }

  liftAll() {
    this.#held.clear();
    for (const pitch of this.#down) this.key(pitch, 0);
    this.pedal(0);
  }

  #onKey(event) {
    const { code, type, timeStamp } = event;
    if (type === "keyup" && this.#held.has(code)) {
      event.preventDefault();
      return this.#lift(code, timeStamp);
    }
    const step = LETTERS.findIndex((letter) => code === `Key${letter}`);
    const isOurs = step >= 0 || code === "Space" || code in OCTAVE_STEPS;
    if (!this.isOn || !isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (type === "keyup" || event.repeat) return;
    if (step >= 0) return this.#press(code, step, timeStamp);
    if (code === "Space") {
      this.#held.set(code, null);
      return this.pedal(127, timeStamp);
    }
    this.#lowest = clamp(this.#lowest + 12 * OCTAVE_STEPS[code], 24, 84);
    this.#show();
  }

  #press(holder, step, stamp) {
    this.#lift(holder, stamp);
    this.#held.set(holder, this.#lowest + step);
    this.key(this.#lowest + step, VELOCITY, stamp);
  }

  #lift(holder, stamp) {
    const pitch = this.#held.get(holder);
    if (!this.#held.delete(holder)) return;
    if (holder === "Space") this.pedal(0, stamp);
    else this.key(pitch, 0, stamp);
  }

  #show() {
    this.#keys.forEach((key, step) => {
      const pitch = this.#lowest + step;
      key.classList.toggle("down", this.#down.has(pitch));
      key.firstChild.textContent = pitch % 12 ? "" : `C${pitch / 12 - 1}`;
    });
  }

  #send(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
