import { nativeGcm } from './gcm.js'
import { nativePipes } from './pipes.js'

/**
 * Reports whether large jobs use the faster native calls or the portable path. Both produce the same output.
 * @returns {{ native: true } | { native: false, reason: string }}
 */
export function nativeStatus() {
  const reason = nativeGcm.getUnavailableReason() ?? nativePipes.getUnavailableReason()
  return reason === undefined ? { native: true } : { native: false, reason }
}
