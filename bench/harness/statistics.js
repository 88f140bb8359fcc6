/** @typedef {{ median: number, min: number, max: number }} Spread */

/**
 * Interpolates between the two nearest values.
 * @param {number[]} values
 * @param {number} probability From 0 to 1.
 */
export function computeQuantile(values, probability) {
  if (values.length === 0) throw new RangeError('"values" must not be empty')
  const sorted = values.toSorted((a, b) => a - b)
  const rank = probability * (sorted.length - 1)
  const [below, above] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]]
  return below + (above - below) * (rank % 1)
}

/** @param {number[]} values */
export const computeMedian = (values) => computeQuantile(values, 0.5)

/**
 * @param {number[]} values
 * @returns {Spread}
 */
export const computeSpread = (values) => ({
  median: computeMedian(values),
  min: computeQuantile(values, 0),
  max: computeQuantile(values, 1),
})

/**
 * Like `computeSpread`, to three significant digits.
 * @param {number[]} values
 * @returns {Spread}
 */
export function computeRoundedSpread(values) {
  const { median, min, max } = computeSpread(values)
  /** @param {number} value */
  const round = (value) => Number(value.toPrecision(3))
  return { median: round(median), min: round(min), max: round(max) }
}
