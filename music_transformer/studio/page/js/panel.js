// The form: shows the fields that suit the song and the task, and reads them as a task for the API.

import { get, post } from "./api.js";
import { $, element } from "./dom.js";
import { readNumber } from "./numbers.js";
import { readTime } from "./rulers.js";

const GOES_ON = ["start", "continue", "end", "loop"];
const USUAL_LENGTH = { bars: "8", seconds: "20" };
const USUAL_BAND = "drums, bass, piano, melody";

const listed = (text) =>
  text
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
const option = (value, text = value) => element("option", { value }, text);

export class Panel {
  #form = $("panel");
  #fields = this.#form.elements;
  #unit = "bars";
  #lastTask = null;
  #lastSong = null;
  #instruments = { start: USUAL_BAND, add: "bass" }; // as they were left, for each task

  constructor(session, timeline) {
    this.session = session;
    this.timeline = timeline;
    this.#form.addEventListener("input", () => this.update());
    for (const chip of $("chips").querySelectorAll("button")) {
      chip.addEventListener("click", () => this.#toggleInstrument(chip.value));
    }
    this.#fields.model.addEventListener("change", ({ target }) => {
      post("prepare", { model: target.value }).catch(() => {}); // Compose will say what is wrong
    });
    this.#fields.more.addEventListener("change", ({ target }) => {
      this.#toggleInstrument(target.value.toLowerCase());
      target.value = "";
    });
  }

  get task() {
    return this.session.original ? this.#fields.task.value : "start";
  }

  /** Runs may have been trained since the page was loaded. */
  async loadChoices() {
    const { models, instruments } = await get("choices");
    const { model, more } = this.#fields;
    const chosen = model.value;
    model.replaceChildren(
      ...models.map((name) => option(name, name === "auto" ? "Automatic" : name)),
    );
    model.value = models.includes(chosen) ? chosen : "auto";
    more.replaceChildren(more.options[0], ...instruments.map((name) => option(name)));
  }

  showSong(isNewSong) {
    const { original } = this.session;
    const { melody, task, cut } = this.#fields;
    const pitched = original?.parts.filter((part) => !part.drums) ?? [];
    const chosen = pitched.find((part) => !isNewSong && part.key === melody.value);
    melody.replaceChildren(...pitched.map((part) => option(part.key, part.name)));
    melody.value = (
      chosen ??
      pitched.find((part) => part.number === original.melody) ??
      pitched[0]
    )?.key;
    if (original !== this.#lastSong) cut.checked = false; // or it would drop what was just kept
    this.#lastSong = original;
    if (isNewSong) {
      task.value = "continue";
      this.#fields.chords.value = this.#fields.key.value = "";
    }
    this.showSelection();
  }

  showSelection() {
    const { selection, music } = this.timeline;
    const texts = selection ? music.ruler.texts(selection) : ["", ""];
    ["from", "to"].forEach((name, index) => {
      if (this.#fields[name].value !== texts[index]) this.#fields[name].value = texts[index];
      $(`${name}-label`).textContent = music?.ruler.inputLabels[index] ?? "";
    });
    this.update();
  }

  /** A selection is there to be rewritten, unless the task has another use for it. */
  turnToSelection() {
    const hasUse = this.task === "add" || (GOES_ON.includes(this.task) && this.#fields.cut.checked);
    if (this.timeline.selection && !hasUse) this.#fields.task.value = "rewrite";
  }

  /** The span in the fields "from" and "to", or null if both are empty. */
  typedSpan() {
    const texts = [this.#fields.from.value, this.#fields.to.value];
    const given = texts.filter((text) => text.trim());
    if (given.length === 1) throw new Error("Give both ends of the selection");
    return given.length ? this.timeline.music.ruler.read(texts) : null;
  }

  useSeed(seed) {
    this.#fields.seed.value = seed;
  }

  update() {
    const { task } = this,
      fields = this.#fields;
    if (task !== this.#lastTask) {
      if (this.#lastTask) this.#instruments[this.#lastTask] = fields.instruments.value;
      fields.instruments.value = this.#instruments[task] ?? "";
      fields.instruments.placeholder = task === "add" ? "such as bass, drums" : "piano";
      this.#lastTask = task;
    }
    const unit = this.session.original?.ruler.unit ?? "bars";
    if (unit !== this.#unit) fields.duration.value = USUAL_LENGTH[unit];
    this.#unit = unit;
    $("duration-label").textContent = `Length in ${unit}`;

    for (const group of this.#form.querySelectorAll("[data-tasks]")) {
      group.hidden = !group.dataset.tasks.split(" ").includes(task);
    }
    $("cut").hidden ||= !this.timeline.selection;
    const named = listed(fields.instruments.value.toLowerCase());
    for (const chip of $("chips").querySelectorAll("button"))
      chip.ariaPressed = named.includes(chip.value);
    $("plan").textContent = this.#plan();
  }

  /** Throws a line for the user if the form asks for something that cannot be done. */
  read() {
    const { task } = this;
    const request = { task: GOES_ON.includes(task) ? "continue" : task, ...this.readModel() };
    for (const name of ["chords", "key", "metre"]) request[name] = this.#text(name);
    for (const name of ["tempo", "novelty", "density", "variations"]) {
      request[name] = this.#number(name);
    }
    request.instruments = listed(this.#text("instruments") ?? "");
    if (GOES_ON.includes(task)) {
      const length = this.#text("duration");
      if (!length) throw new Error(`Give the length in ${this.#unit}`);
      request[this.#unit] =
        this.#unit === "bars" ? this.#number("duration", "length") : readTime(length);
      const close = task === "start" ? this.#fields.close.value : task;
      Object.assign(request, { ending: close === "end", loop: close === "loop" });
    }

    return { ...request, ...this.#where() };
  }

  /** The fields that a live exchange takes too. */
  readModel() {
    const model = this.#fields.model.value;
    return { model, seed: this.#number("seed"), temperature: this.#number("temperature") };
  }

  #where() {
    const { task } = this,
      { selection } = this.timeline,
      { original } = this.session;
    if (task === "accompany") {
      if (!this.#fields.melody.value)
        throw new Error("The song has only drums: add a melody first");
      return { track: this.#numbers([this.#fields.melody.value]) };
    }
    if (task === "rewrite" || task === "add") {
      const typed = this.typedSpan(); // throws for what could not be selected
      if (!typed && task === "rewrite") throw new Error("Drag over the music to rewrite first");
      if (!typed) return {};
    } else if (!this.#isCut) return {};
    if (selection.stop > original.ruler.end + 0.01) {
      throw new Error("The selection goes past the song's end: keep the variation first");
    }
    if (GOES_ON.includes(task)) return original.ruler.after(selection);
    const track = task === "rewrite" && selection.keys ? this.#numbers(selection.keys) : undefined;
    return { ...original.ruler.inside(selection), track };
  }

  get #isCut() {
    return !$("cut").hidden && this.#fields.cut.checked;
  }

  #numbers(keys) {
    return keys.map((key) => {
      const part = this.session.original.parts.find((each) => each.key === key);
      if (!part) throw new Error("That part is not in the song yet: keep the variation first");
      return part.number;
    });
  }

  /** Undefined if the field is empty, or is not for this task. */
  #text(name) {
    const field = this.#fields[name];
    return (!field.closest("[hidden]") && field.value.trim()) || undefined;
  }

  #number(name, shown = name) {
    return readNumber(this.#text(name), shown);
  }

  #toggleInstrument(name) {
    const named = listed(this.#fields.instruments.value);
    const others = named.filter((each) => each.toLowerCase() !== name);
    this.#fields.instruments.value = (
      others.length < named.length ? others : [...named, name]
    ).join(", ");
    this.update();
  }

  /** What Compose will do, in a sentence. */
  #plan() {
    const { selection, music } = this.timeline;
    const span = selection && music.ruler.name(selection);
    const after = this.#isCut
      ? `Drops what follows ${span}, and goes on`
      : "Goes on after the song";
    const names = music?.parts
      .filter(({ key }) => selection?.keys?.includes(key))
      .map(({ name }) => name);
    return {
      start: "Writes new music from nothing.",
      continue: `${after}.`,
      end: `${after} to a close.`,
      loop: `${after}, back into its start.`,
      accompany: "Plays along with a melody, on new tracks.",
      add: `Adds new tracks over ${span ?? "the whole song"}.`,
      rewrite: span
        ? `Rewrites ${names.join(", ") || "every part"}: ${span}.`
        : "Drag over the music to rewrite.",
    }[this.task];
  }
}
