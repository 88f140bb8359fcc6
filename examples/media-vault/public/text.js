// The preview of a text file.

import { createElement, formatSize, fetchOrThrow } from './page.js'

const PREVIEW_BYTES = 64 * 1024

/**
 * @param {Uint8Array} bytes The start of a file. An incomplete trailing character is dropped.
 * @returns {string}
 */
function decodeText(bytes) {
  const byteOrderMark = String.fromCharCode(...bytes.subarray(0, 2))
  const encoding = { '\xff\xfe': 'utf-16le', '\xfe\xff': 'utf-16be' }[byteOrderMark] ?? 'utf-8'
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes, { stream: bytes.length === PREVIEW_BYTES })
  } catch {
    return new TextDecoder('windows-1252').decode(bytes)
  }
}

/**
 * @param {string} url
 * @param {number} size
 * @returns {Promise<HTMLElement | undefined>} The start of the file as plain text, or undefined if it is binary.
 */
export async function loadTextPreview(url, size) {
  const response = await fetchOrThrow(url, { headers: { Range: `bytes=0-${PREVIEW_BYTES - 1}` } })
  const text = decodeText(new Uint8Array(await response.arrayBuffer()))
  if (text.includes('\0')) return undefined
  const preview = createElement('pre', { tabIndex: 0 }, text)
  if (size > PREVIEW_BYTES) {
    preview.append(
      createElement('p', {}, `That was the first ${formatSize(PREVIEW_BYTES)}. Download the file for the rest.`),
    )
  }
  return preview
}
