// Paints the ruler, the chords and each part's notes. Lanes are painted in tiles, which are kept
// until the zoom or the music changes, so that scrolling only copies pictures.

import { clamp, firstFrom } from "./numbers.js";

export const RULER_HEIGHT = 46;
const NUMBERS_HEIGHT = 21;
const TILE_WIDTH = 512,
  MOST_TILES = 96;
const LEAST_ROWS = 12,
  KEYBOARD_ROW = 5,
  MARGIN = 4; // rows of a lane, and pixels
const BLACK_KEYS = [1, 3, 6, 8, 10];
const COLOURS = ["ground", "panel", "line", "grid", "stripe", "text", "muted", "accent", "fresh"];

/** The row of each pitch, from the top. Of the drums, only those that are played have one. */
function rowsOf(part) {
  const played = [...new Set(part.columns.pitch)].sort((one, other) => other - one);
  if (part.drums) return { pitches: played, count: Math.max(played.length, 4) };
  const span = played[0] - played.at(-1) + 1;
  const count = Math.max(span, LEAST_ROWS);
  const top = played[0] + ((count - span) >> 1);
  return { pitches: Array.from({ length: count }, (_, row) => top - row), count };
}

export class Roll {
  #tiles = new Map();
  #shapes = new WeakMap(); // by part
  #theme = null;

  constructor(canvas) {
    this.canvas = canvas;
  }

  /** Call it when the music, the zoom, a lane's height or the theme has changed. */
  forget() {
    this.#tiles.clear();
    this.#theme = null;
  }

  /** `scene` is the timeline's: music, lanes, zoom, selection, and the window on them in pixels. */
  paint(scene) {
    const { width, height, left, top, zoom, music } = scene;
    const ratio = devicePixelRatio;
    const [wide, high] = [width, height].map((pixels) => Math.round(pixels * ratio));
    if (this.canvas.width !== wide || this.canvas.height !== high) {
      Object.assign(this.canvas, { width: wide, height: high });
      Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    this.#theme ??= this.#readTheme();
    const pen = this.canvas.getContext("2d");
    pen.setTransform(ratio, 0, 0, ratio, -Math.round(left * ratio), 0);
    pen.fillStyle = this.#theme.ground;
    pen.fillRect(left - 1, 0, width + 2, height);

    const marks = [...music.ruler.marks(left / zoom, (left + width) / zoom, zoom)];
    const bottom = RULER_HEIGHT + scene.lanes.at(-1).bottom - top;
    for (const { second, isFaint, label } of marks) {
      pen.fillStyle = isFaint ? this.#theme.stripe : label ? this.#theme.line : this.#theme.grid;
      pen.fillRect(Math.round(second * zoom), 0, 1, bottom);
    }
    for (const lane of scene.lanes) {
      const y = RULER_HEIGHT + lane.top - top;
      if (y < height && y + lane.height > RULER_HEIGHT) this.#paintLane(pen, scene, lane, y);
    }
    this.#paintRuler(pen, scene, marks);
  }

  #readTheme() {
    const style = getComputedStyle(this.canvas);
    const colourOf = (name) => {
      this.canvas.style.color = `var(--${name})`;
      return style.color;
    };
    const colours = Object.fromEntries(COLOURS.map((name) => [name, colourOf(name)]));
    return { ...colours, font: style.fontFamily };
  }

  #paintLane(pen, scene, lane, y) {
    const { left, width, zoom, selection, fresh } = scene;
    const { part, height } = lane;
    const shade = (colour, start, stop) => {
      pen.fillStyle = pen.strokeStyle = colour;
      pen.globalAlpha = 0.14;
      pen.fillRect(start * zoom, y, (stop - start) * zoom, height - 1);
      pen.globalAlpha = 1;
    };
    const isFresh = fresh?.parts.includes(part.number);
    const isSelected = selection && (selection.keys?.includes(part.key) ?? true);
    if (isFresh) shade(this.#theme.fresh, ...fresh.span);
    else if (isSelected) shade(this.#theme.accent, selection.start, selection.stop);

    pen.globalAlpha = scene.isHeard(part) ? 1 : 0.25;
    for (let tile = Math.floor(left / TILE_WIDTH); tile * TILE_WIDTH < left + width; tile++) {
      pen.drawImage(this.#tile(lane, tile, zoom), tile * TILE_WIDTH, y, TILE_WIDTH, height);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = this.#theme.line;
    pen.fillRect(left, y + height - 1, width, 1);
    if (isSelected) {
      const from = Math.round(selection.start * zoom),
        to = Math.round(selection.stop * zoom);
      pen.strokeStyle = this.#theme.accent;
      pen.strokeRect(from + 0.5, y - 0.5, to - from, height);
    }
    this.#paintOctaves(pen, lane, left, y);
  }

  #shape({ part, height }) {
    if (!this.#shapes.has(part)) {
      const { pitches, count } = rowsOf(part);
      const { start, end } = part.columns;
      const longest = end.reduce((most, each, index) => Math.max(most, each - start[index]), 0);
      const rowOf = new Map(pitches.map((pitch, row) => [pitch, row]));
      this.#shapes.set(part, { pitches, count, longest, rowOf });
    }
    const shape = this.#shapes.get(part);
    const row = (height - 2 * MARGIN) / shape.count;
    return { ...shape, row, hasKeyboard: !part.drums && row >= KEYBOARD_ROW };
  }

  #paintOctaves(pen, lane, left, y) {
    const { pitches, row, hasKeyboard } = this.#shape(lane);
    if (!hasKeyboard) return;
    pen.font = `9px ${this.#theme.font}`;
    pen.fillStyle = this.#theme.muted;
    pen.textBaseline = "middle";
    pitches.forEach((pitch, index) => {
      if (pitch % 12 === 0)
        pen.fillText(`C${pitch / 12 - 1}`, left + 4, y + MARGIN + (index + 0.5) * row);
    });
  }

  #tile(lane, index, zoom) {
    const key = `${lane.part.key} ${index}`;
    const tile = this.#tiles.get(key) ?? this.#paintTile(lane, index * TILE_WIDTH, zoom);
    this.#tiles.delete(key); // a Map keeps its order, so the first is the one longest unused
    this.#tiles.set(key, tile);
    if (this.#tiles.size > MOST_TILES) this.#tiles.delete(this.#tiles.keys().next().value);
    return tile;
  }

  #paintTile(lane, left, zoom) {
    const ratio = devicePixelRatio;
    const tile = new OffscreenCanvas(TILE_WIDTH * ratio, lane.height * ratio);
    const pen = tile.getContext("2d");
    pen.setTransform(ratio, 0, 0, ratio, -left * ratio, MARGIN * ratio);
    const { pitches, longest, rowOf, row, hasKeyboard } = this.#shape(lane);
    pen.fillStyle = this.#theme.stripe;
    pitches.forEach((pitch, index) => {
      const isBlack = hasKeyboard && BLACK_KEYS.includes(pitch % 12);
      if (isBlack) pen.fillRect(left, index * row, TILE_WIDTH, row);
    });

    const { start, end, pitch, velocity } = lane.part.columns;
    const thickness = clamp(lane.part.drums ? 0.6 * row : row - 1, 2, 12);
    const stop = firstFrom(start, (left + TILE_WIDTH) / zoom);
    pen.fillStyle = lane.colour;
    for (let note = firstFrom(start, (left - 8) / zoom - longest); note < stop; note++) {
      const length = lane.part.drums
        ? Math.min(0.08 * zoom, 6)
        : (end[note] - start[note]) * zoom - 1;
      const y = Math.round((rowOf.get(pitch[note]) + 0.5) * row - thickness / 2);
      pen.globalAlpha = 0.6 + (0.4 * velocity[note]) / 127;
      pen.fillRect(start[note] * zoom, y, Math.max(length, 1.5), Math.round(thickness));
    }
    return tile;
  }

  #paintRuler(pen, { left, width, zoom, music, selection, fresh }, marks) {
    const theme = this.#theme;
    pen.fillStyle = theme.panel;
    pen.fillRect(left - 1, 0, width + 2, RULER_HEIGHT);
    if (selection) {
      pen.fillStyle = theme.accent;
      pen.globalAlpha = 0.25;
      pen.fillRect(
        selection.start * zoom,
        0,
        (selection.stop - selection.start) * zoom,
        NUMBERS_HEIGHT,
      );
      pen.globalAlpha = 1;
    }
    pen.fillStyle = theme.line;
    pen.fillRect(left, NUMBERS_HEIGHT, width, 1);
    pen.fillRect(left, RULER_HEIGHT - 1, width, 1);
    if (fresh) {
      pen.fillStyle = theme.fresh;
      pen.fillRect(
        fresh.span[0] * zoom,
        RULER_HEIGHT - 3,
        (fresh.span[1] - fresh.span[0]) * zoom,
        3,
      );
    }

    pen.textBaseline = "middle";
    pen.font = `11px ${theme.font}`;
    for (const { second, label } of marks.filter((mark) => mark.label)) {
      pen.fillStyle = theme.line;
      pen.fillRect(Math.round(second * zoom), 0, 1, NUMBERS_HEIGHT);
      pen.fillStyle = theme.muted;
      pen.fillText(label, Math.round(second * zoom) + 5, NUMBERS_HEIGHT / 2 + 1);
    }
    this.#paintChords(pen, music, left, width, zoom);
  }

  /** Each has its name if that fits before the next, and otherwise a tick. */
  #paintChords(pen, { changes, ruler }, left, width, zoom) {
    const y = (NUMBERS_HEIGHT + RULER_HEIGHT) / 2;
    pen.font = `600 11px ${this.#theme.font}`;
    changes.forEach(([second, name], index) => {
      const x = Math.max(Math.round(second * zoom), left); // it may have begun out of view
      const next = (changes[index + 1]?.[0] ?? ruler.end) * zoom;
      if (next < left || x > left + width) return;
      const fits = x + pen.measureText(name).width + 4 <= next;
      pen.fillStyle = fits ? this.#theme.text : this.#theme.line;
      if (fits) pen.fillText(name, x + 3, y);
      else pen.fillRect(x, y - 4, 1, 8);
    });
  }
}
