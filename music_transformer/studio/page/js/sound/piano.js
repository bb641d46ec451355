// A piano that is played as it sounds, and so does not know how long a note will be.

import { startVoice } from "./voice.js";

const LONGEST_NOTE = 30; // seconds, by when it has died away
const DAMPING = 0.06; // a time constant, in seconds
const PEDAL_DOWN = 64;

export class Piano {
  font = null; // it is silent until it has one
  #output;
  #strings = new Map(); // the `damper` and the `sources` of each pitch that sounds
  #sustained = new Set(); // the pitches that only the pedal holds
  #hasPedal = false;

  constructor(output) {
    this.#output = output;
  }

  /** With a velocity of 0 the key comes up. */
  play(pitch, velocity) {
    if (!velocity && this.#hasPedal) return this.#sustained.add(pitch);
    this.#damp(pitch);
    if (!velocity || !this.font) return;
    const { context } = this.#output;
    const damper = new GainNode(context);
    damper.connect(this.#output);
    const note = { pitch, velocity, held: LONGEST_NOTE, elapsed: 0 };
    const sources = this.font
      .zones(false, 0, pitch)
      .map((zone) =>
        startVoice(zone, this.font.sample(zone.sample), note, context.currentTime, damper),
      );
    this.#strings.set(pitch, { damper, sources });
  }

  pedal(value) {
    this.#hasPedal = value >= PEDAL_DOWN;
    if (!this.#hasPedal) for (const pitch of this.#sustained) this.#damp(pitch);
  }

  #damp(pitch) {
    const { damper, sources = [] } = this.#strings.get(pitch) ?? {};
    const now = this.#output.context.currentTime;
    damper?.gain.setTargetAtTime(0, now, DAMPING);
    for (const source of sources) source.stop(now + 8 * DAMPING);
    this.#strings.delete(pitch);
    this.#sustained.delete(pitch);
  }
}
