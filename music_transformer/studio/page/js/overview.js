// The whole song in a strip: where each part plays, and which stretch the lanes show.

import { $ } from "./dom.js";

const MARGIN = 4; // pixels

/** `onLook` gets the share of the song's length that the user points at. */
export class Overview {
  constructor(onLook) {
    const strip = $("overview");
    const look = ({ pointerId, clientX }) => {
      const { left, width } = strip.getBoundingClientRect();
      if (strip.hasPointerCapture(pointerId)) onLook((clientX - left) / width);
    };
    strip.addEventListener("pointermove", look);
    strip.addEventListener("pointerdown", (event) => {
      strip.setPointerCapture(event.pointerId);
      look(event);
    });
  }

  paint(lanes, seconds) {
    const canvas = $("overview").querySelector("canvas");
    const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
    const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
    const pen = canvas.getContext("2d");
    const row = Math.min((height - 2 * MARGIN) / lanes.length, 2 * MARGIN);
    lanes.forEach(({ part, colour }, lane) => {
      const { start, end } = part.columns;
      const y = height / 2 + (lane - lanes.length / 2) * row;
      let painted = 0;
      pen.fillStyle = colour;
      for (let note = 0; note < start.length; note++) {
        const from = Math.max(Math.floor((start[note] / seconds) * width), painted);
        const to = Math.ceil((end[note] / seconds) * width) + 1;
        if (to > from) pen.fillRect(from, y, to - from, 0.7 * row);
        painted = Math.max(painted, to);
      }
    });
  }

  /** Both are shares of the song's length. */
  showWindow(start, length) {
    Object.assign($("window").style, { left: `${100 * start}%`, width: `${100 * length}%` });
  }
}
