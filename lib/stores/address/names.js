// Recognises addresses, and names them without their secrets. This file loads no store.

import { isAddress } from '../../arguments.js'
import { escapeControls } from '../../errors.js'

export { isAddress }

/** @param {string} address */
export const isS3Address = (address) => /^s3:/i.test(address)

/**
 * @param {string} address
 * @returns {string} The address for a message, with no user, password, query or control character. Text that is not an
 *   address is returned as it is.
 */
export function redactAddress(address) {
  if (!isAddress(address)) return address
  if (isS3Address(address)) return escapeControls(address.replace(/(:\/\/?)(?:[^/]*:[^@]*|[^/]*)@/, '$1'))
  // If a URL is malformed, any part of it may be secret.
  if (!URL.canParse(address)) return `${address.split(':')[0]}://...`
  const { origin, pathname } = new URL(address)
  return origin + pathname
}
