// Links a derived source, such as an archive or a compressed stream, to its inputs.

/** @import { Input } from './inputs.js' */

/**
 * What a source derives its bytes from, so that the checks of a job apply to that data.
 * @typedef {object} Upstream
 * @property {Input[]} inputs
 * @property {() => boolean} [isEmpty] Called after the source has ended.
 * @property {string[]} [signingKeyPaths] The key files that an archive leaves out. Undefined if its consumer is unknown.
 */

/** @type {WeakMap<object, Upstream>} */
const upstreams = new WeakMap()

/** @type {Set<string>} The files of every key that this process has passed as `signingKey`. */
export const usedSigningKeyPaths = new Set()

/**
 * @template {object} Derived
 * @param {Derived} source
 * @param {Upstream} upstream
 * @returns {Derived}
 */
export function withUpstream(source, upstream) {
  upstreams.set(source, upstream)
  return source
}

/** @type {(input: Input) => Upstream | undefined} */
export const getUpstream = (input) => (typeof input === 'object' ? upstreams.get(input) : undefined)

/**
 * An archive or a compressed stream has bytes even if it has no content.
 * @param {Input} input It has been read to its end.
 * @returns {boolean}
 */
export function hasEmptyUpstream(input) {
  const upstream = getUpstream(input)
  return upstream !== undefined && (upstream.isEmpty?.() || upstream.inputs.some(hasEmptyUpstream))
}

/**
 * Makes an archive leave out the files of the key that signs it, with which every reader could otherwise sign.
 * @param {Input} input It has not been read yet.
 * @param {string[]} keyPaths
 */
export function leaveOutSigningKey(input, keyPaths) {
  const upstream = getUpstream(input)
  for (const path of keyPaths) usedSigningKeyPaths.add(path)
  if (upstream) upstream.signingKeyPaths = [...(upstream.signingKeyPaths ?? []), ...keyPaths]
  for (const upstreamInput of upstream?.inputs ?? []) leaveOutSigningKey(upstreamInput, keyPaths)
}
