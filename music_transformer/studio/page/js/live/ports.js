// Web MIDI: the choice of a keyboard and of an output, as devices come and go.

import { element } from "../dom.js";

const NOTE_OFF = 0x80,
  NOTE_ON = 0x90,
  CONTROL = 0xb0;
const SUSTAIN = 64;
const SILENCERS = [120, 123]; // all sound off, and all notes off

const connected = (ports) => [...ports.values()].filter(({ state }) => state === "connected");

/** Lists some ports after a select's first option, which stands for none. */
function offer(select, ports, chosen) {
  const options = ports.map(({ id, name }) => element("option", { value: id }, name));
  select.replaceChildren(select.options[0], ...options);
  select.value = chosen?.id ?? "";
}

/** Sends "leaving" before either port changes, while notes can still be ended on the old one. */
export class Ports extends EventTarget {
  #keyboard;
  #selects;
  #access = null;
  #input = null;
  #output = null;
  #wantedInput = null; // an id, or "" for none. Until the user chooses, any keyboard will do

  constructor(keyboard, inputSelect, outputSelect) {
    super();
    this.#keyboard = keyboard;
    this.#selects = { input: inputSelect, output: outputSelect };
    inputSelect.addEventListener("change", () => {
      this.#wantedInput = inputSelect.value;
      this.#connect();
    });
    outputSelect.addEventListener("change", () => this.#connect());
  }

  get hasOutput() {
    return Boolean(this.#output);
  }

  /** The browser may ask for permission. Throws a line for the user if there is no MIDI. */
  async open() {
    if (!navigator.requestMIDIAccess) throw new Error("This browser has no Web MIDI");
    this.#access ??= await navigator.requestMIDIAccess().catch(() => {
      throw new Error("The browser gave no access to MIDI devices");
    });
    this.#access.onstatechange = () => this.#connect();
    this.#connect();
  }

  /** On channel 1, at once: a message that is sent ahead of its time cannot be called back. */
  play(pitch, velocity) {
    if (this.#output.state !== "connected") return;
    this.#output.send([velocity ? NOTE_ON : NOTE_OFF, pitch, velocity]);
  }

  #connect() {
    const [inputs, outputs] = [this.#access.inputs, this.#access.outputs].map(connected);
    // Linux's "Midi Through" is always there, and is no keyboard.
    const isWanted = ({ id, name }) =>
      this.#wantedInput === null ? !/through/i.test(name) : id === this.#wantedInput;
    const input =
      inputs.find(({ id }) => this.#wantedInput === null && id === this.#input?.id) ??
      inputs.find(isWanted);
    const output = outputs.find(({ id }) => id === this.#selects.output.value);
    if (input?.id !== this.#input?.id || output?.id !== this.#output?.id) {
      this.dispatchEvent(new Event("leaving"));
    }
    if (this.#input && this.#input !== input) this.#input.onmidimessage = null;
    if (input) input.onmidimessage = (message) => this.#hear(message);
    this.#input = input;
    this.#output = output;
    offer(this.#selects.input, inputs, input);
    offer(this.#selects.output, outputs, output);
  }

  /** From any channel. Clocks, bends and other controllers are left out. */
  #hear({ data: [status, number, value], timeStamp }) {
    const kind = status & 0xf0;
    if (kind === NOTE_ON) this.#keyboard.key(number, value, timeStamp);
    else if (kind === NOTE_OFF) this.#keyboard.key(number, 0, timeStamp);
    else if (kind === CONTROL && number === SUSTAIN) this.#keyboard.pedal(value, timeStamp);
    else if (kind === CONTROL && SILENCERS.includes(number)) this.#keyboard.liftAll();
  }
}
