// The map of the displayed file's ranges that the server has decrypted.

import { getElement, createElement, formatSize, fetchOrThrow } from './page.js'

/** @import { Read } from '../meter.js' */

const CHUNK_SIZE = 64 * 1024
const MAX_CELLS = 80
const MAX_ROWS = 4

/**
 * @param {Read} read
 * @param {number} size
 */
function createReadRow({ start, bytes, outcome }, size) {
  const span = createElement('i', {})
  Object.assign(span.style, { left: `${(100 * start) / size}%`, width: `${(100 * bytes) / size}%` })
  const cells = [formatSize(start), createElement('div', { className: 'track' }, span), formatSize(bytes), outcome]
  return createElement('tr', {}, ...cells.map((content) => createElement('td', {}, content)))
}

/**
 * Replaces the current map with an empty one.
 * @param {string} url
 * @param {number} size
 * @returns {(reads: Read[]) => void} Adds reads to the map.
 */
export function drawActivity(url, size) {
  const chunksPerCell = Math.ceil(size / CHUNK_SIZE / MAX_CELLS)
  const cellSize = chunksPerCell * CHUNK_SIZE
  const cells = Array.from({ length: Math.ceil(size / cellSize) }, (_, index) => {
    const headers = { Range: `bytes=${index * cellSize}-${index * cellSize + 99}` }
    return createElement('button', {
      title: headers.Range,
      tabIndex: -1,
      onclick: () => fetchOrThrow(url, { headers }),
    })
  })
  const chunks = new Set()
  let readCount = 0

  /** @param {Read[]} reads */
  function addReads(reads) {
    if (reads.length > 0) for (const cell of cells) cell.classList.remove('latest')
    for (const read of reads) {
      const end = read.bytes > 0 ? read.start + read.bytes : 0
      for (let chunk = Math.floor(read.start / CHUNK_SIZE); chunk * CHUNK_SIZE < end; chunk++) {
        chunks.add(chunk)
        cells[Math.floor(chunk / chunksPerCell)]?.classList.add('read', 'latest')
      }
      getElement('reads').prepend(createReadRow(read, size))
      getElement('reads').children[MAX_ROWS]?.remove()
    }
    const decrypted = Math.min(size, chunks.size * CHUNK_SIZE)
    getElement('count').textContent = String((readCount += reads.length))
    getElement('share').textContent = `${formatSize(decrypted)} · ${Number(((100 * decrypted) / size).toPrecision(2))}%`
  }

  getElement('map').replaceChildren(...cells)
  getElement('reads').replaceChildren()
  getElement('size').textContent = formatSize(size)
  addReads([])
  return addReads
}
