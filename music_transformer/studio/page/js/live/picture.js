// Paints the last stretch of a take.

const SECONDS = 20;
const LOWEST = 21,
  KEYS = 88;

export function paintTake(canvas, take) {
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  const now = take.second();
  const left = Math.max(now - SECONDS, take.notes[0]?.[0] ?? 0);
  const [zoom, row] = [width / SECONDS, height / KEYS];

  for (const [colour, events] of Object.entries({ accent: take.notes, fresh: take.answers })) {
    canvas.style.color = `var(--${colour})`;
    pen.fillStyle = getComputedStyle(canvas).color;
    const ends = new Map(); // by pitch, going back in time
    for (let index = events.length - 1; events[index]?.[0] > left - SECONDS; index--) {
      const [second, pitch, velocity] = events[index];
      const length = Math.max(((ends.get(pitch) ?? now) - second) * zoom, 2 * row);
      const y = height - (pitch - LOWEST + 1) * row;
      if (velocity) pen.fillRect((second - left) * zoom, y, length, 1.5 * row);
      else ends.set(pitch, second);
    }
  }
}
