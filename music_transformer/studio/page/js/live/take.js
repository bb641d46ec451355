// What has been played and answered, in the form that the API takes. Times are in seconds.

const STASHED = "take ";

export class Take {
  notes = []; // [second, pitch, velocity], with a velocity of 0 where the key comes up
  pedals = []; // [second, value]
  answers = []; // as the notes
  #origin = performance.now();
  #latest = 0;

  /** The second of an event's time stamp, or of this moment. It never goes back. */
  second(stamp = performance.now()) {
    this.#latest = Math.max(this.#latest, Math.round(stamp - this.#origin) / 1000);
    return this.#latest;
  }
}

/** Leaves a take with the browser, when it cannot be given to the server now. */
export function stash(take) {
  localStorage.setItem(STASHED + crypto.randomUUID(), JSON.stringify(take));
}

/** Takes them all back. */
export function unstash() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STASHED));
  const takes = keys.map((key) => JSON.parse(localStorage.getItem(key)));
  for (const key of keys) localStorage.removeItem(key);
  return takes;
}
