/** The index of the first of some rising values that is not below `wanted`, or their number. */
export function firstFrom(values, wanted) {
  let low = 0,
    high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Undefined for no text. `name` is for the line that it throws. */
export function readNumber(text, name) {
  if (!text) return undefined;
  const value = Number(text.replace(",", "."));
  if (!Number.isFinite(value)) throw new Error(`The ${name} must be a number, not "${text}"`);
  return value;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
