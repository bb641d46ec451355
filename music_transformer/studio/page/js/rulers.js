// How a song's time is told: in bars, or for freely played music in minutes and seconds.
// A span is {start, stop}, in seconds. Both rulers have the same methods.

import { clamp, firstFrom } from "./numbers.js";

const SLACK = 0.002; // seconds
const LABEL_PIXELS = 44;

/** 125.5 is "2:05", or with one decimal "2:05.5". */
export function clockTime(seconds, decimals = 0) {
  const scale = 10 ** decimals;
  const whole = Math.floor(seconds * scale + 0.01) / scale;
  const rest = (whole % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${Math.floor(whole / 60)}:${rest}`;
}

/** "2:05" and "125" are both 125 seconds. */
export function readTime(text) {
  const match = /^(?:(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:[.,]\d+)?)$/.exec(text.trim());
  if (!match) throw new Error(`"${text}" is not a time: write 2:05, or 125 for seconds`);
  return 60 * Number(match[1] ?? 0) + Number(match[2].replace(",", "."));
}

/** Time cut into cells at some lines. */
class Ruler {
  constructor(lines) {
    this.lines = lines;
    this.cells = lines.length - 1;
    this.end = lines.at(-1);
  }

  cellAt(second) {
    return clamp(firstFrom(this.lines, second + SLACK) - 1, 0, this.cells - 1);
  }

  /** The first and the last cell of a span. */
  cellsOf({ start, stop }) {
    return [this.cellAt(start), this.cellAt(stop - 2 * SLACK)];
  }

  /** The span from one cell to another, in either order. */
  span(one, other) {
    return { start: this.lines[Math.min(one, other)], stop: this.lines[Math.max(one, other) + 1] };
  }
}

class Bars extends Ruler {
  unit = "bars";
  inputLabels = ["From bar", "To bar"];

  constructor(lines, metres) {
    super(lines);
    this.beats = metres.map((metre) => {
      const [count, unit] = metre.split("/").map(Number);
      return unit >= 8 && count > 3 && count % 3 === 0 ? count / 3 : count;
    });
  }

  /** Lines to draw between two seconds, at a zoom in pixels a second. Some have labels. */
  *marks(from, to, zoom) {
    const width = (zoom * this.end) / this.cells;
    const step = 2 ** Math.max(Math.ceil(Math.log2(LABEL_PIXELS / width)), 0);
    for (let bar = Math.max(this.cellAt(from) - step, 0); this.lines[bar] <= to; bar++) {
      const second = this.lines[bar];
      if (bar === this.cells) return yield { second };
      if (bar % step === 0) yield { second, label: String(bar + 1) };
      else if (width > 8) yield { second };
      const beats = this.beats[bar],
        length = this.lines[bar + 1] - second;
      const isPickup = bar === 0 && length < 0.9 * (this.lines[2] - this.lines[1]);
      for (let beat = 1; beat < beats && width / beats > 20 && !isPickup; beat++) {
        yield { second: second + (length * beat) / beats, isFaint: true };
      }
    }
  }

  place(second) {
    return `Bar ${this.cellAt(second) + 1}`;
  }

  texts(span) {
    return this.cellsOf(span).map((cell) => String(cell + 1));
  }

  name(span) {
    const [first, last] = this.texts(span);
    return first === last ? `bar ${first}` : `bars ${first}–${last}`;
  }

  read(texts) {
    const [first, last] = texts.map((text) => {
      if (/^\s*\d+\s*$/.test(text) && text >= 1 && text <= this.cells) return text - 1;
      throw new Error(`"${text}" is not one of the song's bars, which are 1 to ${this.cells}`);
    });
    if (last < first) throw new Error("The last bar comes before the first");
    return this.span(first, last);
  }

  /** The fields of a task that works in a span, and of one that goes on from its end. */
  inside(span) {
    return { infill_bars: this.texts(span).map(Number) };
  }

  after(span) {
    return { primer_bars: this.cellsOf(span)[1] + 1 };
  }
}

class Seconds extends Ruler {
  unit = "seconds";
  inputLabels = ["From", "To"];

  constructor(length) {
    super(Array.from({ length: Math.max(Math.ceil(2 * length), 1) + 1 }, (_, half) => half / 2));
  }

  *marks(from, to, zoom) {
    const step = [1, 2, 5, 10, 30, 60, 300].find((each) => each * zoom >= LABEL_PIXELS) ?? 3600;
    const last = Math.min(to, this.end);
    for (let second = Math.floor(from / step) * step; second <= last; second += step) {
      yield { second, label: clockTime(second) };
    }
  }

  place() {
    return "";
  }

  texts({ start, stop }) {
    return [start, stop].map((second) => clockTime(second, 1).replace(/\.0$/, ""));
  }

  name(span) {
    return this.texts(span).join(" to ");
  }

  read(texts) {
    const [start, stop] = texts.map(readTime);
    if (stop <= start) throw new Error("The selection must end after it starts");
    if (stop > this.end) throw new Error(`The song ends at ${clockTime(this.end, 1)}`);
    return { start, stop };
  }

  inside({ start, stop }) {
    return { infill: [start, stop] };
  }

  after({ stop }) {
    return { primer_seconds: stop };
  }
}

export function rulerOf(view) {
  return view.lines.length ? new Bars(view.lines, view.metres) : new Seconds(view.seconds);
}
