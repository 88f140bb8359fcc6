// Runs on a worker of the pool, for queue.js.

import { CODECS } from './members.js'

/** @param {{ format: keyof typeof CODECS, bytes: Uint8Array, options: object }} task */
export const compressMember = ({ format, bytes, options }) => CODECS[format].compressSync(bytes, options)
