// The status line and its progress bar.

/** @type {(id: string) => any} */
export const getElement = (id) => document.getElementById(id)

/** @param {number} bytes */
export function formatSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return power === 0 ? `${bytes} B` : `${Number((bytes / 1024 ** power).toFixed(1))} ${' KMGT'[power]}iB`
}

/**
 * @param {string} text
 * @param {number} [fraction] The progress bar's value, from 0 to 1. If undefined, the bar is hidden.
 */
export function showStatus(text, fraction) {
  if (getElement('status').textContent !== text) getElement('status').textContent = text
  Object.assign(getElement('progress'), { hidden: fraction === undefined, value: fraction || 0 })
}

/**
 * Returns a pass-through stream that displays its progress towards `size` bytes.
 * @param {string} text
 * @param {number} size
 * @param {() => void} [onProgress]
 */
export function createProgressStream(text, size, onProgress) {
  let byteCount = 0
  showStatus(text, 0)
  return new TransformStream({
    transform(buffer, controller) {
      showStatus(text, (byteCount += buffer.length) / size)
      onProgress?.()
      controller.enqueue(buffer)
    },
  })
}
