// The lanes: their heads, scrolling and zooming, the playhead, and selecting.

import { $, element } from "./dom.js";
import { clamp, firstFrom } from "./numbers.js";
import { Overview } from "./overview.js";
import { RULER_HEIGHT, Roll } from "./roll.js";

const LEAST_LANE = 46,
  TALL_LANE = 320; // pixels
const OPENING_BAR = 46,
  OPENING_SECOND = 24,
  MOST_ZOOM = 600; // pixels a bar, and a second
const END_ROOM = 24,
  DRAG_PIXELS = 4;

/** Sends "select" for a new selection, "seek" with a second, and "remix" for mute or solo. */
export class Timeline extends EventTarget {
  music = null;
  selection = null; // {start, stop, keys}: seconds, and the keys of parts or null for all
  zoom = 1; // pixels a second
  lanes = [];
  #fresh = null; // what a variation has changed
  #sets = { mute: new Set(), solo: new Set(), tall: new Set() }; // of the keys of parts
  #corners = null; // of the selection: the `anchor` and the `focus`, each a {cell, lane}
  #drag = null;
  #scroller = $("scroller");
  #roll = new Roll($("roll"));
  #overview = new Overview((share) => {
    this.#scroller.scrollLeft = share * this.music.ruler.end * this.zoom - this.#width / 2;
  });
  #frame = 0;
  #playhead = 0;

  constructor() {
    super();
    const sheet = $("sheet");
    this.#scroller.addEventListener("scroll", () => this.#paintSoon());
    this.#scroller.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    sheet.addEventListener("pointerdown", (event) => this.#onDown(event));
    sheet.addEventListener("pointermove", (event) => this.#onMove(event));
    sheet.addEventListener("pointerup", (event) => this.#onUp(event));
    sheet.addEventListener("pointercancel", () => (this.#drag = null));
    new ResizeObserver(() => this.layOut()).observe(this.#scroller);
  }

  /** The pixels of the heads, and of the notes beside them. */
  get #headWidth() {
    return $("corner").offsetWidth;
  }

  get #width() {
    return Math.max(this.#scroller.clientWidth - this.#headWidth, 1);
  }

  get #fittingZoom() {
    return Math.min(Math.max(this.#width - END_ROOM, 1) / this.music.ruler.end, MOST_ZOOM);
  }

  isHeard = ({ key }) => {
    const { mute, solo } = this.#sets;
    const anySolo = this.music.parts.some((part) => solo.has(part.key));
    return anySolo ? solo.has(key) : !mute.has(key);
  };

  show(music, isVariation, isNewSong) {
    const isFirst = isNewSong || !this.music;
    const { new_span: span, new_parts: parts } = music?.version ?? {};
    this.music = music;
    this.#fresh = isVariation && span ? { span, parts } : null;
    this.#drag = this.#corners = null;
    if (isFirst) for (const set of Object.values(this.#sets)) set.clear();
    this.lanes = (music?.parts ?? []).map((part, index) => ({ part, row: this.#row(part, index) }));
    $("lanes").replaceChildren(...this.lanes.map((lane) => lane.row));
    if (music && isFirst) {
      const { unit, cells, end } = music.ruler;
      const readable = unit === "bars" ? (OPENING_BAR * cells) / end : OPENING_SECOND;
      this.zoom = Math.max(readable, this.#fittingZoom);
      this.#scroller.scrollTo(0, 0);
    }
    if (isFirst || !music || !this.#stillFits(this.selection)) this.select(null);
    this.layOut();
  }

  #stillFits(selection) {
    const has = (key) => this.music.parts.some((part) => part.key === key);
    const isInside = selection?.stop <= this.music.ruler.end + 0.01;
    return !selection || (isInside && (selection.keys?.every(has) ?? true));
  }

  /** Call it when the sizes or the colours have changed. */
  layOut() {
    if (!this.music) return;
    const room = this.#scroller.clientHeight - RULER_HEIGHT;
    const tall = this.lanes.filter(({ part }) => this.#sets.tall.has(part.key));
    const others = this.lanes.length - tall.length;
    const enlarged = Math.max(
      Math.floor((room - others * LEAST_LANE) / (tall.length || 1)),
      TALL_LANE,
    );
    const usual = Math.max(Math.floor((room - tall.length * enlarged) / others), LEAST_LANE);
    let top = 0;
    for (const lane of this.lanes) {
      lane.height = tall.includes(lane) ? enlarged : usual;
      lane.top = top;
      lane.bottom = top += lane.height;
      lane.row.style.height = `${lane.height}px`;
    }
    for (const lane of this.lanes) {
      lane.colour = getComputedStyle(lane.row.firstChild).borderLeftColor;
    }
    $("sheet").style.width = `${this.#headWidth + this.music.ruler.end * this.zoom + END_ROOM}px`;
    $("stage").style.width = `${this.#width}px`;
    this.#roll.forget();
    this.#overview.paint(this.lanes, this.music.ruler.end);
    this.#paintSoon();
  }

  /** The second at `x` pixels from the left edge of the notes stays where it is. */
  zoomBy(factor, x = this.#width / 2) {
    if (!this.music) return;
    const second = (this.#scroller.scrollLeft + x) / this.zoom;
    this.zoom = clamp(this.zoom * factor, this.#fittingZoom, MOST_ZOOM);
    this.layOut();
    this.#scroller.scrollLeft = second * this.zoom - x;
  }

  /** Scrolls as little as it takes to show a span, or else its start. */
  reveal(start, stop = start) {
    const margin = this.#width / 12;
    const least = stop * this.zoom + margin - this.#width,
      most = start * this.zoom - margin;
    this.#scroller.scrollLeft = Math.min(Math.max(this.#scroller.scrollLeft, least), most);
  }

  /** With `follows`, the page turns when the playhead runs off its edge. */
  movePlayhead(second, follows) {
    const isShown = (each) => {
      const x = each * this.zoom - this.#scroller.scrollLeft;
      return x >= 0 && x <= this.#width;
    };
    if (follows && !this.#drag && isShown(this.#playhead) && !isShown(second)) {
      this.#scroller.scrollLeft = second * this.zoom - END_ROOM;
    }
    this.#playhead = second;
    $("playhead").style.translate = `${second * this.zoom - this.#scroller.scrollLeft}px`;
  }

  select(selection, corners = null) {
    const isSame = JSON.stringify(selection) === JSON.stringify(this.selection);
    this.selection = selection;
    this.#corners = corners;
    if (isSame && this.#drag) return;
    this.#paintSoon();
    this.dispatchEvent(new Event("select"));
  }

  /** Moves the selection by cells and lanes, or with `extend` only one of its corners. */
  moveSelection(cells, lanes, extend) {
    if (!this.music) return;
    const { ruler } = this.music;
    const from = this.#corners ?? this.#cornersOf(this.selection);
    const step = this.selection ? 1 : 0; // the first press only selects at the playhead
    const focus = {
      cell: clamp(from.focus.cell + step * cells, 0, ruler.cells - 1),
      lane: clamp(from.focus.lane + step * lanes, 0, this.lanes.length - 1),
    };
    this.#selectBetween(extend ? from.anchor : focus, focus);
    this.reveal(ruler.lines[focus.cell], ruler.lines[focus.cell + 1]);
    this.#revealLane(this.lanes[focus.lane]);
    this.#seek(this.selection.start, true);
  }

  /** Turns "mute", "solo" or "tall" on or off for some parts, or else for the selected ones. */
  toggle(name, keys = this.selection?.keys ?? []) {
    const set = this.#sets[name],
      turnsOn = !keys.every((key) => set.has(key));
    for (const key of keys) turnsOn ? set.add(key) : set.delete(key);
    for (const { part, row } of this.lanes) {
      row.querySelector(`.${name}`).ariaPressed = set.has(part.key);
    }
    if (name === "tall") this.layOut();
    else this.dispatchEvent(new Event("remix"));
    this.#paintSoon();
  }

  #row(part, index) {
    const switchFor = (name, text, verb) =>
      element("button", {
        className: name,
        textContent: text,
        title: verb,
        ariaLabel: `${verb} ${part.name}`,
        ariaPressed: this.#sets[name].has(part.key),
        onclick: () => this.toggle(name, [part.key]),
      });
    const selectWhole = () => {
      this.#selectBetween(
        { cell: 0, lane: index },
        { cell: this.music.ruler.cells - 1, lane: index },
      );
    };
    const label = element(
      "button",
      { className: "part", title: `Select all of ${part.name}`, onclick: selectWhole },
      element("b", {}, part.name),
      element("small", {}, part.instrument),
    );
    const switches = [
      ["mute", "M", "Mute"],
      ["solo", "S", "Solo"],
      ["tall", "↕", "Enlarge"],
    ];
    const head = element(
      "div",
      { className: "head" },
      label,
      ...switches.map((each) => switchFor(...each)),
    );
    head.style.setProperty("--part", part.colour);
    return element("div", { className: "lane" }, head);
  }

  #revealLane({ top, bottom }) {
    const least = bottom + RULER_HEIGHT - this.#scroller.clientHeight;
    this.#scroller.scrollTop = Math.min(Math.max(this.#scroller.scrollTop, least), top);
  }

  #cornersOf(selection) {
    const { ruler } = this.music;
    const [first, last] = selection
      ? ruler.cellsOf(selection)
      : Array(2).fill(ruler.cellAt(this.#playhead));
    const isSelected = ({ part }) => selection?.keys?.includes(part.key) ?? true;
    const lastLane = selection ? this.lanes.findLastIndex(isSelected) : 0;
    return {
      anchor: { cell: first, lane: this.lanes.findIndex(isSelected) },
      focus: { cell: last, lane: lastLane },
    };
  }

  /** An anchor on the ruler, above the first lane, selects every part. */
  #selectBetween(anchor, focus) {
    const [first, last] = [anchor.lane, focus.lane].sort((one, other) => one - other);
    const lanes = this.lanes.slice(Math.max(first, 0), last + 1);
    const isAll = anchor.lane < 0 || (lanes.length > 1 && lanes.length === this.lanes.length);
    const keys = isAll ? null : lanes.map(({ part }) => part.key);
    const corners = anchor.lane < 0 ? null : { anchor, focus };
    this.select({ ...this.music.ruler.span(anchor.cell, focus.cell), keys }, corners);
  }

  #placeOf({ clientX, clientY }) {
    const box = this.#scroller.getBoundingClientRect();
    const x = clientX - box.left - this.#headWidth;
    const y = clientY - box.top - RULER_HEIGHT + this.#scroller.scrollTop;
    const second = clamp((x + this.#scroller.scrollLeft) / this.zoom, 0, this.music.ruler.end);
    const lane = firstFrom(
      this.lanes.map(({ bottom }) => bottom),
      y,
    );
    return {
      x,
      second,
      cell: this.music.ruler.cellAt(second),
      lane: Math.min(lane, this.lanes.length - 1),
    };
  }

  #onDown(event) {
    if (!this.music || event.button || event.target.closest(".head")) return;
    const place = this.#placeOf(event);
    const { selection } = this;
    let anchor = event.target.closest("#ruler") ? { ...place, lane: -1 } : place;
    if (event.shiftKey && selection) anchor = (this.#corners ?? this.#cornersOf(selection)).anchor;
    this.#drag = { anchor, x: event.clientX, y: event.clientY, hasMoved: event.shiftKey };
    $("sheet").setPointerCapture(event.pointerId);
  }

  #onMove(event) {
    const drag = this.#drag;
    if (!drag) return;
    drag.hasMoved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > DRAG_PIXELS;
    const scrolls = event.pointerType === "touch" && drag.anchor.lane < 0; // a finger on the ruler
    if (!drag.hasMoved || scrolls) return;
    const place = this.#placeOf(event);
    if (place.x < 0 || place.x > this.#width) this.#scroller.scrollLeft += Math.sign(place.x) * 16;
    this.#selectBetween(drag.anchor, place);
  }

  #onUp(event) {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    const place = this.#placeOf(event),
      { ruler } = this.music;
    if (drag.anchor.lane < 0 && !drag.hasMoved) return this.#seek(ruler.lines[place.cell], false);
    const additive = (event.ctrlKey || event.metaKey) && this.selection && !drag.hasMoved;
    if (additive) return this.#togglePart(this.lanes[place.lane].part.key);
    this.#selectBetween(drag.anchor, place);
    this.#seek(this.selection.start, true);
  }

  #togglePart(toggled) {
    const { keys } = this.selection;
    const stays = (key) => (keys?.includes(key) ?? true) !== (key === toggled);
    const chosen = this.lanes.map(({ part }) => part.key).filter(stays);
    this.select(chosen.length ? { ...this.selection, keys: chosen } : null);
  }

  #onWheel(event) {
    if (!this.music || !(event.ctrlKey || event.metaKey)) return; // a pinch on a touchpad has Ctrl
    event.preventDefault();
    this.zoomBy(2 ** (-clamp(event.deltaY, -40, 40) / 120), this.#placeOf(event).x);
  }

  /** A seek that only comes with a selection does not interrupt the music. */
  #seek(second, isBySelection) {
    this.dispatchEvent(new CustomEvent("seek", { detail: { second, isBySelection } }));
  }

  #paintSoon() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (!this.music) return;
      const { music, lanes, zoom, selection, isHeard } = this;
      const { scrollLeft: left, scrollTop: top, clientHeight: height } = this.#scroller;
      const port = { left, top, height, width: this.#width };
      this.#roll.paint({ music, lanes, zoom, selection, isHeard, fresh: this.#fresh, ...port });
      const length = music.ruler.end * zoom;
      this.#overview.showWindow(left / length, Math.min(port.width / length, 1));
      this.movePlayhead(this.#playhead, false);
    });
  }
}
