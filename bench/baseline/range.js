import { openSync, readSync, statSync } from 'node:fs'
import { joinRequestBatch } from '../../lib/engine/platform.js'
import { CHUNK_BYTES, FRAME_BYTES, freeLargeBuffers, openFrame, allocateReadBuffer } from './cipher.js'

const FRAMES_PER_READ = 4

/**
 * Serves one `bytes=START-END` range of a file of whole chunks from command.js. The file stays open, so a request costs
 * its reads and the one stat that would detect a replaced file.
 * @param {string} path
 * @returns {import('node:http').RequestListener}
 */
export function serveRanges(path) {
  const fd = openSync(path, 'r')
  /** @type {Buffer[]} */
  const freeBuffers = []
  return async (req, res) => {
    await joinRequestBatch()
    const size = (statSync(path).size / FRAME_BYTES) * CHUNK_BYTES
    const [start, end] = String(req.headers.range).slice('bytes='.length).split('-').map(Number)
    res.writeHead(206, { 'Content-Range': `bytes ${start}-${end}/${size}`, 'Content-Length': end - start + 1 })
    const buffer = freeBuffers.pop() ?? allocateReadBuffer(FRAMES_PER_READ * FRAME_BYTES)
    const last = Math.floor(end / CHUNK_BYTES)
    for (let index = Math.floor(start / CHUNK_BYTES); index <= last;) {
      const count = Math.min(FRAMES_PER_READ, last - index + 1)
      readSync(fd, buffer, 0, count * FRAME_BYTES, index * FRAME_BYTES)
      res.cork()
      for (let n = 0; n < count; n++, index++) {
        const chunk = openFrame(buffer.subarray(n * FRAME_BYTES, (n + 1) * FRAME_BYTES), index)
        res.write(chunk.subarray(Math.max(0, start - index * CHUNK_BYTES), end + 1 - index * CHUNK_BYTES), () =>
          freeLargeBuffers([chunk]),
        )
      }
      res.uncork()
    }
    freeBuffers.push(buffer)
    res.end()
  }
}
