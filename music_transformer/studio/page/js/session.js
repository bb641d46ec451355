// This tab's song. Commands wait their turn, so that none is dropped or meets the wrong song.

import { Unreachable, choices, get, post, request } from "./api.js";
import { rulerOf } from "./rulers.js";

const RETRY_MS = 1000;
const LOCK_MS = 1000; // for the page before a reload to let go of its song

export const isActive = (job) => job?.state === "waiting" || job?.state === "running";

const viewKey = (song, version) => `${version?.id} ${song?.metre} ${song?.tempo}`;

/** Gives a function that lets go of a song, or null if another tab has it. */
function claim(id) {
  return new Promise((resolve) => {
    const hold = () => new Promise((letGo) => resolve(letGo));
    const options = { signal: AbortSignal.timeout(LOCK_MS) };
    navigator.locks.request(`song ${id}`, options, hold).catch(() => resolve(null));
  });
}

/**
 * Sends "change", with the `cause` ("song", "offer", "version", "bars" or null) of any new music to show;
 * "job", with news of the song's job; "message", with its `text` and whether it `isError`; and
 * "back", when the server answers again.
 */
export class Session extends EventTarget {
  song = null; // as the server tells it
  shown = 0; // 0 for the song itself, or the number of a variation
  music = null; // the view of the version that is shown, with its `version` and `ruler`
  original = null; // likewise, of the song itself
  #views = new Map();
  #turns = Promise.resolve();
  #refusedFiles = 0;
  #letGo = null;
  #retry = 0;
  #isWatching = false;
  #isCutOff = false;

  get variations() {
    return this.song?.offer?.variations ?? [];
  }

  /** A stored song, or with null none. */
  open(id) {
    return this.#inTurn(async () => {
      if (id === (this.song?.id ?? null)) return;
      await this.#switchTo(id && (await get(`songs/${encodeURIComponent(id)}`)));
    });
  }

  /** `file` may be a promise of one. */
  upload(file) {
    return this.#inTurn(async () => {
      try {
        const whole = await file;
        this.#say(`Opening ${whole.name}…`);
        const body = whole.slice(0, (await choices()).most_bytes + 1); // enough to be refused
        const path = `songs?file=${encodeURIComponent(whole.name)}`;
        await this.#switchTo(await (await request(path, { method: "POST", body })).json());
      } catch (error) {
        this.#refusedFiles++;
        throw error;
      }
    });
  }

  /** A new song of what was played. `onError` is told before the user is. */
  record(take, onError) {
    return this.#inTurn(async () => this.#switchTo(await post("recordings", take)), onError);
  }

  /** `readBars` gives the metre and the tempo, each null if it is to be found. */
  overrule(readBars, onError) {
    return this.#inTurn(async () => {
      await this.#adopt(await this.#post("bars", readBars()), this.shown, "bars");
      this.#say(this.song.metre || this.song.tempo ? "Bars as you gave them" : "Bars as found");
    }, onError);
  }

  remove(id) {
    return this.#inTurn(async () => {
      await request(`songs/${id}`, { method: "DELETE" });
      if (id === this.song?.id) await this.#switchTo(null);
    });
  }

  /** `readTask` is called in its turn, when any file that was dropped before is open. */
  compose(readTask) {
    const refusedBefore = this.#refusedFiles;
    return this.#inTurn(async () => {
      if (this.#refusedFiles > refusedBefore) return; // it was meant for that file
      const task = readTask();
      if (!this.song)
        await this.#switchTo(await (await request("songs", { method: "POST" })).json());
      const song = await this.#post("compose", task);
      this.#say("");
      await this.#follow(song, true);
    });
  }

  cancel() {
    return this.#inTurn(async () => {
      if (isActive(this.song?.job)) await this.#follow(await this.#post("cancel"), true);
    });
  }

  show(number) {
    return this.#inTurn(async () => {
      const exists = number ? number <= this.variations.length : this.original;
      if (exists) await this.#adopt(this.song, number);
    });
  }

  keep() {
    return this.#inTurn(async () => {
      if (!this.shown) return;
      await this.#adopt(await this.#post("keep", { version: this.music.version.id }), 0);
      this.#say(`Kept: ${this.song.history[this.song.position]}`);
    });
  }

  undo() {
    return this.#inTurn(async () => {
      await this.#adopt(await this.#post("undo"), 0);
      this.#say(`Undone: ${this.song.history[this.song.position + 1]}`);
    });
  }

  redo() {
    return this.#inTurn(async () => {
      await this.#adopt(await this.#post("redo"), 0);
      this.#say(`Redone: ${this.song.history[this.song.position]}`);
    });
  }

  rename(name) {
    return this.#inTurn(async () => this.#follow(await this.#post("rename", { name })));
  }

  /** Catches up with a job, or with what a script has done. */
  refresh() {
    return this.#inTurn(async () => {
      if (!this.song) return;
      const song = await get(`songs/${this.song.id}`);
      if (this.#isCutOff) {
        this.#say("The studio's server is back");
        this.dispatchEvent(new Event("back"));
      }
      this.#isCutOff = false;
      await this.#follow(song);
    });
  }

  /** When all the commands so far are done. */
  settled() {
    return this.#turns;
  }

  #inTurn(command, onError) {
    this.#turns = this.#turns.then(command).catch((error) => {
      onError?.(error);
      this.#say(error.message, true);
      if (error instanceof Unreachable) {
        this.#isCutOff = true;
        clearTimeout(this.#retry);
        this.#retry = setTimeout(() => this.refresh(), RETRY_MS);
      }
    });
    return this.#turns;
  }

  #post(command, fields) {
    if (!this.song) throw new Error("No song is open");
    return post(`songs/${this.song.id}/${command}`, fields);
  }

  /** Waits for news of the job. That takes no turn, so that no command waits behind it. */
  async #watch() {
    if (this.#isWatching) return;
    this.#isWatching = true;
    await get(`songs/${this.song.id}?watch=true`).catch(() => {}); // the refresh will say why
    this.#isWatching = false;
    this.refresh();
  }

  async #switchTo(song) {
    let letGo = song && (await claim(song.id));
    const isTaken = song && !letGo;
    if (isTaken) {
      song = await post(`songs/${song.id}/copy`);
      letGo = await claim(song.id);
    }
    const left = this.song;
    try {
      await this.#adopt(song, 0, "song");
    } catch (error) {
      letGo?.();
      throw error;
    }
    this.#letGo?.();
    this.#letGo = letGo;
    if (isTaken) this.#say("That song is open in another tab, so this is a copy of it");
    else this.#say(this.music ? `Opened ${song.name}` : "");
    if (isActive(left?.job)) await post(`songs/${left.id}/cancel`).catch(() => {}); // or deleted
  }

  /** Takes a newer state of the same song, and tells how a job that was going has ended. */
  async #follow(song, hadJob = isActive(this.song.job)) {
    const { job, offer } = song;
    const hasEnded = hadJob && !isActive(job);
    if (hasEnded && job?.state === "done" && offer) {
      await this.#adopt(song, 1, "offer");
      return this.#say(`${offer.label}: composed by ${offer.model}, with seed ${offer.seed}`);
    }
    const isStillOffered = offer?.variations[this.shown - 1]?.id === this.music?.version.id;
    await this.#adopt(song, isStillOffered ? this.shown : 0);
    if (!hasEnded) return;
    if (job?.state === "cancelled") this.#say("Cancelled");
    else
      this.#say(job?.error ?? "The server was restarted before it finished: compose again", true);
  }

  /** Everything changes at once, when the music to show has arrived. */
  async #adopt(song, shown, cause = null) {
    const variations = song?.offer?.variations ?? [];
    if (!shown && !song?.version && variations.length) shown = 1;
    const versions = [song?.version, shown ? variations[shown - 1] : song?.version];
    const [original, music] = await Promise.all(versions.map((each) => this.#view(song, each)));
    if (music !== this.music || original !== this.original) cause ??= "version";
    const withoutJob = (each) => JSON.stringify({ ...each, job: null });
    const isSame = shown === this.shown && withoutJob(song) === withoutJob(this.song);
    Object.assign(this, { song, shown, original, music });
    if (cause || !isSame) this.dispatchEvent(new CustomEvent("change", { detail: { cause } }));
    this.dispatchEvent(new Event("job"));

    const wanted = [song?.version, ...variations].map((version) => viewKey(song, version));
    for (const key of this.#views.keys()) if (!wanted.includes(key)) this.#views.delete(key);
    for (const version of variations) this.#view(song, version).catch(() => {}); // ahead of need
    if (isActive(song?.job)) this.#watch();
  }

  async #view(song, version) {
    if (!version) return null;
    const key = viewKey(song, version);
    if (!this.#views.has(key)) {
      const loading = get(`songs/${song.id}/versions/${version.id}.json`);
      this.#views.set(
        key,
        loading.then((view) => ({ ...view, version, ruler: rulerOf(view) })),
      );
      loading.catch(() => this.#views.delete(key));
    }
    return this.#views.get(key);
  }

  #say(text, isError = false) {
    this.dispatchEvent(new CustomEvent("message", { detail: { text, isError } }));
  }
}
