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

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
