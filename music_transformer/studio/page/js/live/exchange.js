// The model's side: sends a take to the server as it grows, and plays the answers on time.

import { post } from "../api.js";

const BATCH_SECONDS = 0.025;
const DELAY = 0.05; // from a note's time to its sound: enough for a batch's wait and its journey

/** Sends "change" when it is ready, when it fails, and when it plays a note. */
export class Exchange extends EventTarget {
  model = null; // its name, once it is ready
  error = null;
  #take;
  #output;
  #id = null;
  #ticker = new Worker(new URL("ticker.js", import.meta.url));
  #isEnded = false;
  #sent = { notes: 0, pedals: 0, until: 0 };
  #isSending = false;
  #interruptedAt = -Infinity;
  #delay = DELAY;
  #coming = []; // notes that have arrived, and wait for their time
  #sounding = new Set();

  /** Functions give the `settings` for the API, and the `output` that is chosen just now. */
  constructor(take, settings, output) {
    super();
    this.#take = take;
    this.#output = output;
    this.#ticker.onmessage = () => this.#tick();
    this.#begin(settings).catch((error) => this.#fail(error));
  }

  get isAnswering() {
    return this.#sounding.size + this.#coming.length > 0;
  }

  /** Falls silent at once. The server is still to hear of it, so its next notes are left out. */
  interrupt() {
    this.#interruptedAt = this.#take.second();
    this.#delay = DELAY;
    this.#coming = [];
    this.liftKeys();
  }

  liftKeys() {
    for (const pitch of this.#sounding) this.#play(pitch, 0);
  }

  end() {
    this.#isEnded = true;
    this.#ticker.terminate();
    this.interrupt();
  }

  async #begin(settings) {
    ({ id: this.#id, model: this.model } = await post("exchanges", settings()));
    this.dispatchEvent(new Event("change"));
  }

  #tick() {
    if (this.#isEnded) return;
    const now = this.#take.second();
    while (this.#coming[0]?.[0] + this.#delay <= now) {
      const [, pitch, velocity] = this.#coming.shift();
      this.#play(pitch, velocity);
    }
    const isDue = this.#take.notes.length && now >= this.#sent.until + BATCH_SECONDS;
    if (this.#id && isDue && !this.#isSending) this.#send(now).catch((error) => this.#fail(error));
  }

  async #send(until) {
    const { notes, pedals } = this.#take;
    const batch = {
      notes: notes.slice(this.#sent.notes),
      pedals: pedals.slice(this.#sent.pedals),
      until,
    };
    this.#sent = { notes: notes.length, pedals: pedals.length, until };
    this.#isSending = true;
    const answer = await post(`exchanges/${this.#id}`, batch);
    this.#isSending = false;
    const wanted = answer.notes.filter(([second]) => second > this.#interruptedAt);
    // Late notes put off the rest of their answer, which so keeps its rhythm.
    if (wanted.length) this.#delay = Math.max(this.#delay, this.#take.second() - wanted[0][0]);
    this.#coming.push(...wanted);
  }

  #play(pitch, velocity) {
    if (velocity) this.#sounding.add(pitch);
    else if (!this.#sounding.delete(pitch)) return;
    this.#take.answers.push([this.#take.second(), pitch, velocity]);
    this.#output().play(pitch, velocity);
    this.dispatchEvent(new Event("change"));
  }

  #fail(error) {
    this.error = error;
    this.end();
    this.dispatchEvent(new Event("change"));
  }
}
