// Finds the framing errors of a multipart/form-data body on which Dicer silently merges parts or discards content.

/** A header, or the continuation of a folded one. */
const HEADER_LINE_PATTERN = /^(?:[!-9;-~]+:|[ \t])[^\r\n]*$/

/**
 * @param {string} text From the end of a boundary to the end of the part's last header.
 * @returns {boolean}
 */
function isHeaderBlock(text) {
  const [boundarySuffix, ...lines] = text.split('\r\n')
  return boundarySuffix === '' && lines.length > 0 && lines.every((line) => HEADER_LINE_PATTERN.test(line))
}

/** Checks each occurrence of the boundary, and the headers that follow it. RFC 7578, section 4.1, allows none in a part. */
export class FramingScanner {
  #delimiter
  /** The Latin-1 text that may start a delimiter, or that has one with incomplete headers, and the two bytes before it. */
  #pendingText = '\r\n'
  #isClosed = false
  #onHeaders
  /** The number of bytes that have followed the closing boundary. */
  epilogueLength = 0

  /**
   * @param {string} boundary
   * @param {(text: string) => void} [onHeaders] Receives each part's header lines, decoded as Latin-1.
   */
  constructor(boundary, onHeaders) {
    this.#onHeaders = onHeaders
    this.#delimiter = `--${boundary}`
  }

  /**
   * @param {Uint8Array} bytes The next bytes of the body.
   * @returns {string | undefined} The reason why the form is malformed.
   */
  findError(bytes) {
    if (this.#isClosed) this.epilogueLength += bytes.length
    const delimiter = this.#delimiter
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
    const overlap = delimiter.length + 1
    const head = this.#pendingText + buffer.toString('latin1', 0, overlap)
    if (buffer.length > overlap && !head.includes(delimiter) && !buffer.includes(delimiter, 0, 'latin1')) {
      this.#pendingText = buffer.toString('latin1', buffer.length - overlap)
      return undefined
    }
    let text = this.#pendingText + buffer.toString('latin1')
    for (let index; (index = text.indexOf(delimiter)) !== -1;) {
      if (this.#isClosed) return 'a boundary follows the closing boundary. Choose a boundary that no part contains'
      if (!text.endsWith('\r\n', index))
        return 'a boundary must start the body or follow CRLF, and must not occur inside a part'
      let end = index + delimiter.length
      this.#isClosed = text.startsWith('--', end)
      if (this.#isClosed) this.epilogueLength = text.length - end - '--'.length
      else {
        const start = end
        end = text.indexOf('\r\n\r\n', start)
        const isBoundaryLine = text.length < start + 2 || text.startsWith('\r\n', start)
        if (end === -1 && isBoundaryLine) {
          this.#pendingText = text.slice(index - 2)
          return undefined
        }
        if (!isBoundaryLine || !isHeaderBlock(text.slice(start, end)))
          return 'a boundary must be followed by headers such as Content-Disposition and a blank line, each ending in CRLF'
        this.#onHeaders?.(text.slice(start + '\r\n'.length, end))
      }
      text = text.slice(end)
    }
    this.#pendingText = text.slice(-overlap)
  }
}
