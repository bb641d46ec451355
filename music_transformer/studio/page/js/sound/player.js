// The transport. It has one mix at most, so two things cannot play at once, and one clock.

import { Mix } from "./mix.js";

const AHEAD = 1; // seconds of notes that are on the audio clock
const DELAY = 0.05; // from a command to its sound
const TAIL = 1; // of silence, after which playing stops
const TICK_MS = 100;
const REST_MS = 2000; // by when the room has died away
export const SOLO_LEVEL = 3.2; // for one part; a band is turned down
const REVERB_LEVEL = 0.22,
  REVERB_SECONDS = 1.4;

/** A little room and a limiter. Gives the node to play into. */
export function masterOf(context) {
  const { sampleRate } = context;
  const length = Math.round(REVERB_SECONDS * sampleRate);
  const room = new AudioBuffer({ numberOfChannels: 2, length, sampleRate });
  for (const channel of [0, 1]) {
    const frames = room.getChannelData(channel);
    let smoothed = 0;
    for (let frame = 0; frame < length; frame++) {
      smoothed += 0.3 * (Math.random() * 2 - 1 - smoothed);
      frames[frame] = smoothed * 0.001 ** (frame / length);
    }
  }
  const input = new GainNode(context);
  const limiter = new DynamicsCompressorNode(context, { threshold: -6, knee: 4, ratio: 20 });
  const send = new GainNode(context, { gain: REVERB_LEVEL });
  input.connect(limiter).connect(context.destination);
  input
    .connect(send)
    .connect(new ConvolverNode(context, { buffer: room }))
    .connect(limiter);
  return input;
}

/** Sends "change" when it starts, stops or jumps. */
export class Player extends EventTarget {
  isPlaying = false;
  #loadFont;
  #isHeard;
  #font = null;
  #context = null;
  #master = null;
  #music = null;
  #loop = null; // [start, stop], in seconds
  #mix = null;
  #timer = 0;
  #origin = { second: 0, time: 0 }; // a second of the song, and its time on the audio clock
  #scheduled = { second: 0, time: 0, isJump: true }; // likewise, for the next notes to schedule

  constructor(loadFont, isHeard) {
    super();
    this.#loadFont = loadFont;
    this.#isHeard = isHeard;
  }

  /** The second of the song that is sounding, or from which it will play. */
  get position() {
    return this.#mix ? this.#secondAt(this.#context.currentTime) : this.#origin.second;
  }

  /** If it is playing, it goes on: from `second`, or without that from where it is. */
  load(music, loop, second) {
    const when = this.#mix ? this.#context.currentTime + DELAY : 0;
    const from = second ?? (this.#mix ? this.#secondAt(when) : this.position);
    this.#music = music;
    this.#loop = loop;
    this.#origin = { second: Math.min(from, music?.ruler.end ?? 0), time: when };
    if (!music) this.stop();
    else if (this.#mix) this.#start(when);
    this.dispatchEvent(new Event("change"));
  }

  seek(second) {
    this.load(this.#music, this.#loop, Math.max(second, 0));
  }

  /** Sets the audio up ahead of need. */
  prepare() {
    if (this.#context) return;
    this.#context = new AudioContext({ latencyHint: "balanced" });
    this.#master = masterOf(this.#context);
    if (!this.isPlaying) this.#context.suspend();
  }

  async play() {
    if (this.isPlaying || !this.#music) return;
    this.isPlaying = true;
    this.dispatchEvent(new Event("change"));
    try {
      this.prepare();
      [this.#font] = await Promise.all([this.#loadFont(), this.#context.resume()]);
    } catch (error) {
      this.stop();
      throw error;
    }
    if (!this.isPlaying || this.#mix) return; // it was stopped meanwhile
    if (this.#origin.second >= this.#music.seconds) this.#origin.second = 0;
    this.#master.gain.value = SOLO_LEVEL / Math.sqrt(this.#music.parts.length);
    this.#start(this.#context.currentTime + DELAY);
  }

  stop() {
    const second = this.#music ? Math.min(this.position, this.#music.ruler.end) : 0;
    this.#origin = { second, time: 0 };
    this.#mix?.stop(this.#context.currentTime);
    this.#mix = null;
    this.isPlaying = false;
    clearInterval(this.#timer);
    // An audio context that runs uses the processor even in silence.
    this.#timer = setTimeout(() => this.isPlaying || this.#context?.suspend(), REST_MS);
    this.dispatchEvent(new Event("change"));
  }

  /** Call it when `isHeard` has new answers. */
  remix() {
    this.#mix?.hear(this.#isHeard);
  }

  #start(time) {
    let { second } = this.#origin;
    if (this.#loop && second >= this.#loop[1]) second = this.#loop[0];
    this.#mix?.stop(time);
    this.#mix = new Mix(this.#font, this.#music.parts, this.#isHeard, this.#master);
    this.#origin = { second, time };
    this.#scheduled = { second, time, isJump: true };
    clearInterval(this.#timer);
    this.#timer = setInterval(() => this.#tick(), TICK_MS);
    this.#schedule(time + AHEAD / 2);
  }

  #secondAt(time) {
    const second = this.#origin.second + Math.max(time - this.#origin.time, 0);
    if (!this.#loop || second < this.#loop[1]) return second;
    const [start, stop] = this.#loop;
    return start + ((second - start) % (stop - start));
  }

  #tick() {
    const now = this.#context.currentTime;
    if (!this.#loop && this.position > this.#music.seconds + TAIL) return this.stop();
    if (this.#scheduled.time < now) {
      // the page was too busy: skip what is late
      this.#scheduled = { second: this.#secondAt(now), time: now, isJump: false };
    }
    this.#schedule(now + AHEAD);
  }

  #schedule(until) {
    const limit = this.#loop?.[1] ?? Infinity;
    while (this.#scheduled.time < until - 0.001) {
      const { second, time, isJump } = this.#scheduled;
      const to = Math.min(second + until - time, limit);
      this.#mix.schedule(second, to, time, isJump, limit);
      const wraps = to === limit;
      const next = wraps ? this.#loop[0] : to;
      this.#scheduled = { second: next, time: time + to - second, isJump: wraps };
    }
  }
}
