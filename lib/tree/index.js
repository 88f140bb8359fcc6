export { copyTree } from './copy.js'
export { checkKeysAbsent, isSlotName, slotName } from './deprecated.js'
export { importTree } from './import.js'
export { inspectTree } from './inspect.js'
export { decryptTree, rekeyTree, verifyTree } from './operations.js'
export { encryptAndRemove } from './remove-source.js'

/** @typedef {import('./listing.js').Tree} Tree */
/** @typedef {import('./job.js').TreeFile} TreeFile */
/** @typedef {import('./job.js').TreeOptions} TreeOptions */
/** @typedef {import('./job.js').TreeProgress} TreeProgress */
/**
 * @template {string} Outcome
 * @typedef {import('./job.js').TreeReport<Outcome>} TreeReport
 */
