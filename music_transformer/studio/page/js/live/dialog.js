// The dialog in which the user plays: to record a primer, or to be answered. Either makes a song.

import { Unreachable } from "../api.js";
import { $, counted } from "../dom.js";
import { Piano } from "../sound/piano.js";
import { SOLO_LEVEL, masterOf } from "../sound/player.js";
import { complain } from "../status.js";
import { Exchange } from "./exchange.js";
import { Keyboard } from "./keyboard.js";
import { paintTake } from "./picture.js";
import { Ports } from "./ports.js";
import { Take, stash, unstash } from "./take.js";

const SHOW_MS = 60; // painting at every note would take time from the model

export class PlayingDialog {
  #session;
  #loadFont;
  #readSettings;
  #keyboard = new Keyboard($("board"));
  #ports = new Ports(this.#keyboard, $("midi-input"), $("midi-output"));
  #take = null;
  #exchange = null;
  #context = null;
  #pianos = null; // the `player`'s and the `model`'s
  #showing = 0;

  /** `readSettings` gives the model, seed and temperature. */
  constructor(session, loadFont, readSettings) {
    this.#session = session;
    this.#loadFont = loadFont;
    this.#readSettings = readSettings;
    this.#keyboard.addEventListener("key", ({ detail }) => this.#onKey(detail));
    this.#keyboard.addEventListener("pedal", ({ detail: { value, stamp } }) => {
      this.#take.pedals.push([this.#take.second(stamp), value]);
      this.#pianos.player.pedal(value);
    });
    this.#ports.addEventListener("leaving", () => {
      this.#keyboard.liftAll();
      this.#exchange?.liftKeys();
    });
    $("pause").addEventListener("change", () => this.#beginExchange());
    $("discard").addEventListener("click", () => this.#end());
    $("finish").addEventListener("click", () => this.#save(this.#end()));
    $("playing").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target.closest("button, select")) return;
      event.stopPropagation(); // or it would press Compose too
      $("finish").click();
    });
    $("playing").addEventListener("close", () => $("playing").open || this.#save(this.#end()));
    session.addEventListener("back", () => this.saveStashed());
    addEventListener("pagehide", () => {
      const take = this.#end();
      if (take) stash(take);
    });
  }

  open(isAnswered) {
    this.#take = new Take();
    this.#startSound();
    this.#keyboard.isOn = true;
    if (isAnswered) this.#beginExchange();
    $("playing-title").textContent = isAnswered ? "Play live" : "Record";
    for (const field of $("playing").querySelectorAll(".answered")) field.hidden = !isAnswered;
    $("midi-problem").textContent = "";
    this.#ports.open().catch(({ message }) => {
      $("midi-problem").textContent = `${message}. The computer's keys still play.`;
    });
    $("playing").showModal();
    this.#show();
  }

  /** Makes songs of the takes that a reload or a stopped server cut off. */
  saveStashed() {
    for (const take of unstash()) this.#save(take);
  }

  #startSound() {
    this.#context = new AudioContext({ latencyHint: "interactive" });
    const master = masterOf(this.#context);
    master.gain.value = SOLO_LEVEL;
    const pianos = (this.#pianos = { player: new Piano(master), model: new Piano(master) });
    this.#loadFont().then((font) => (pianos.player.font = pianos.model.font = font), complain);
  }

  #beginExchange() {
    this.#exchange?.end();
    const settings = () => ({ ...this.#readSettings(), pause: Number($("pause").value) });
    const output = () => (this.#ports.hasOutput ? this.#ports : this.#pianos.model);
    this.#exchange = new Exchange(this.#take, settings, output);
    this.#exchange.addEventListener("change", () => this.#showSoon());
  }

  #onKey({ pitch, velocity, stamp }) {
    this.#take.notes.push([this.#take.second(stamp), pitch, velocity]);
    if (velocity) this.#exchange?.interrupt();
    this.#pianos.player.play(pitch, $("monitor").checked ? velocity : 0);
    this.#showSoon();
  }

  /** Ends every note and closes. Gives the take, if anything was played. */
  #end() {
    const take = this.#take;
    if (!take) return null;
    this.#keyboard.liftAll();
    this.#keyboard.isOn = false;
    this.#exchange?.end();
    this.#context.close();
    this.#take = this.#exchange = null;
    $("playing").close();
    $("scroller").focus(); // so that Space plays the song, and does not open this again
    return take.notes.length ? take : null;
  }

  #save(take) {
    if (!take) return;
    this.#session.record(take, (error) => {
      if (!(error instanceof Unreachable)) return;
      stash(take);
      error.message =
        "The studio's server does not answer. Start it and reload, to get what you played";
    });
  }

  #showSoon() {
    this.#showing ||= setTimeout(() => {
      this.#showing = 0;
      if (this.#take) this.#show();
    }, SHOW_MS);
  }

  #show() {
    $("pause").disabled = this.#take.notes.length > 0;
    $("turn").textContent = this.#turn();
    $("turn").classList.toggle("error", Boolean(this.#exchange?.error));
    paintTake($("take"), this.#take);
  }

  #turn() {
    const exchange = this.#exchange;
    if (!exchange) {
      const count = this.#take.notes.filter(([, , velocity]) => velocity).length;
      return count ? `Recording: ${counted(count, "note")}` : "Recording begins at your first note";
    }
    if (exchange.error instanceof Unreachable) return "No answers: the studio's server has stopped";
    if (exchange.error) return `No answers: ${exchange.error.message}`;
    if (!exchange.model) return "Waiting for the model…";
    return exchange.isAnswering ? "Answering: play to break in" : "Your turn: play, then pause";
  }
}
