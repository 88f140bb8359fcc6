// Lazy wrappers for the library's address functions. They load the S3 and HTTP stores, which a command on local files
// does not need.

export { redactAddress, isAddress, isS3Address } from '../stores/address/names.js'

/** @typedef {typeof import('../stores/address.js')} Addresses */

/** @type {Addresses['openAddress']} */
export const openAddress = async (address, options) =>
  (await import('../stores/address.js')).openAddress(address, options)

/** @type {Addresses['openPrefix']} */
export const openPrefix = async (address, options) =>
  (await import('../stores/address.js')).openPrefix(address, options)
