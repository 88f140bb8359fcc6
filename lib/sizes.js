/**
 * Reads a count of bytes such as `65536`, `64k`, `1.5 MiB` or `5gb`. Every unit is a power of 1,024.
 * @param {string} text
 * @returns {number | undefined} Undefined unless it is a whole, exact number of bytes.
 */
export function parseSize(text) {
  const match = /^(\d{1,16}(?:\.\d{1,10})?) ?(?:([kmgtp])i?)?b?$/i.exec(text)
  const size = match ? Number(match[1]) * 1024 ** ' kmgtp'.indexOf(match[2]?.toLowerCase() ?? ' ') : NaN
  return Number.isSafeInteger(size) ? size : undefined
}
