// One version of a song being played: a channel strip for each part, and its notes on the clock.

import { firstFrom } from "../numbers.js";
import { startVoice } from "./voice.js";

const MOST_VOICES = 600; // sounding or about to
const FADE = 0.008; // a time constant, in seconds

class Strip {
  #panners = new Map(); // by the pan of a zone
  #exclusive = new Map(); // the last sources of each class, such as the hi-hats

  constructor(part, output) {
    const { context } = output;
    this.part = part;
    this.level = new GainNode(context);
    this.pan = new StereoPannerNode(context);
    this.switch = new GainNode(context);
    this.level.connect(this.pan).connect(this.switch).connect(output);
    this.parameters = { level: this.level.gain, pan: this.pan.pan };
    if (part.controls.bend.value.some(Boolean)) {
      this.bend = new ConstantSourceNode(context, { offset: 0 });
      this.bend.start();
      this.parameters.bend = this.bend.offset;
    }
  }

  /** The controllers between two seconds of the song, of which the first is at the time `when`. */
  control(from, to, when) {
    for (const [name, parameter] of Object.entries(this.parameters)) {
      const { time, value } = this.part.controls[name];
      for (let step = Math.max(firstFrom(time, from) - 1, 0); time[step] < to; step++) {
        parameter.setValueAtTime(value[step], when + Math.max(time[step] - from, 0));
      }
    }
  }

  /** Gives the sources that it started. */
  strike(font, note, when) {
    const zones = font.zones(this.part.drums, note.program, note.pitch);
    const exclusiveClass = zones[0]?.exclusiveClass;
    for (const source of this.#exclusive.get(exclusiveClass) ?? []) source.stop(when);
    const sources = zones
      .map((zone) => startVoice(zone, font.sample(zone.sample), note, when, this.#panner(zone.pan)))
      .filter(Boolean);
    if (exclusiveClass) this.#exclusive.set(exclusiveClass, sources);
    for (const source of this.bend ? sources : []) {
      this.bend.connect(source.detune);
      source.addEventListener("ended", () => this.bend.disconnect(source.detune));
    }
    return sources;
  }

  #panner(pan) {
    if (!this.#panners.has(pan)) {
      const panner = new StereoPannerNode(this.level.context, { pan: pan / 500 });
      panner.connect(this.level);
      this.#panners.set(pan, panner);
    }
    return this.#panners.get(pan);
  }
}

export class Mix {
  #sources = new Set();

  /** `isHeard` is asked about each part. */
  constructor(font, parts, isHeard, destination) {
    this.font = font;
    this.output = new GainNode(destination.context);
    this.output.connect(destination);
    this.strips = parts.map((part) => new Strip(part, this.output));
    for (const strip of this.strips) strip.switch.gain.value = isHeard(strip.part) ? 1 : 0;
  }

  hear(isHeard) {
    const now = this.output.context.currentTime;
    for (const strip of this.strips) {
      strip.switch.gain.setTargetAtTime(isHeard(strip.part) ? 1 : 0, now, FADE);
    }
  }

  /**
   * The notes that start between two seconds of the song, of which the first is at the time `when`.
   * After a jump, those that are held into it sound too. No key is held past the second `limit`.
   */
  schedule(from, to, when, isJump, limit = Infinity) {
    for (const strip of this.strips) {
      const { start, release, pitch, velocity, program } = strip.part.columns;
      strip.control(from, to, when);
      for (let index = isJump ? 0 : firstFrom(start, from); start[index] < to; index++) {
        const elapsed = Math.max(from - start[index], 0);
        if ((elapsed && release[index] <= from) || this.#sources.size >= MOST_VOICES) continue;
        const note = {
          pitch: pitch[index],
          velocity: velocity[index],
          program: program[index],
          held: Math.max(Math.min(release[index], limit) - start[index], 0.01),
          elapsed,
        };
        for (const source of strip.strike(this.font, note, when + start[index] + elapsed - from)) {
          this.#sources.add(source);
          source.addEventListener("ended", () => this.#sources.delete(source));
        }
      }
    }
  }

  stop(when) {
    const end = when + 8 * FADE;
    this.output.gain.setTargetAtTime(0, when, FADE);
    for (const source of this.#sources) source.stop(end);
    for (const strip of this.strips) strip.bend?.stop(end);
    setTimeout(() => this.output.disconnect(), 1000);
  }
}
