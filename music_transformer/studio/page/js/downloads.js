// Downloads, which can be cancelled while they are made. Each start and end is a "change".

import { request } from "./api.js";
import { element } from "./dom.js";
import { complain, say } from "./status.js";

const FORMATS = { mid: "MIDI", musicxml: "MusicXML", wav: "WAV" };

export class Downloads extends EventTarget {
  #going = new Map(); // the format and the AbortController of each, by path

  get formats() {
    return [...this.#going.values()].map(({ format }) => format);
  }

  async start(song, version, suffix) {
    const path = `songs/${song.id}/versions/${version.id}.${suffix}`;
    if (this.#going.has(path)) return;
    const controller = new AbortController();
    this.#going.set(path, { format: FORMATS[suffix], controller });
    this.dispatchEvent(new Event("change"));
    try {
      const response = await request(path, { signal: controller.signal });
      const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      say(`Downloaded ${name}`);
    } catch (error) {
      if (controller.signal.aborted) say("Cancelled");
      else complain(error);
    } finally {
      this.#going.delete(path);
      this.dispatchEvent(new Event("change"));
    }
  }

  cancel() {
    for (const { controller } of this.#going.values()) controller.abort();
  }
}
