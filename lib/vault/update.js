// `vault.update`, and the in-place rewrite that copy.js also uses. The write is conditional on the version that was
// read, so it cannot overwrite a newer upload.

import { checkObject } from '../arguments.js'
import { planRewrite, rewriteObject } from '../container/rewrite.js'
import { computeEtag } from '../format/etag.js'
import { getPlaintextSize } from '../format/frames.js'
import { metadataToJson } from '../format/metadata.js'
import { checkSupported } from '../stores/capabilities.js'
import { commitWrite } from './commit.js'
import { SAME_SLOTS } from './copy-keys.js'
import { createEtagMatcher, createEtagMismatchError } from './object-call.js'

/** @import { Changes, ObjectSnapshot, Plan } from '../container/rewrite.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Metadata, MetadataInput } from '../format/metadata.js' */
/** @import { Commit } from './commit.js' */
/** @import { EtagCondition, ObjectCall } from './object-call.js' */
/** @import { StoredFile } from './vault.js' */

/**
 * @typedef {object} UpdateOptions
 * @property {{ [Field in keyof MetadataInput]?: MetadataInput[Field] | null }} metadata Each field replaces the old one
 *   whole, and null or undefined removes it.
 * @property {EtagCondition} [ifMatch]
 */

/** @typedef {Plan & { metadata: Metadata }} DescribedPlan */

/** @type {(found: ObjectSnapshot) => number} */
const getObjectPlaintextSize = ({ header, size }) => getPlaintextSize(size - header.bytes.length, header)

/**
 * Describes the object that results from applying `plan`.
 * @param {string} id
 * @param {ObjectSnapshot} original The object that the plan was applied to.
 * @param {DescribedPlan} plan
 * @returns {StoredFile}
 */
export function describeResult(id, original, { header, metadata }) {
  return { id, size: getObjectPlaintextSize(original), metadata, etag: computeEtag(header) }
}

/**
 * @param {ObjectCall} call
 * @param {(header: Header) => Promise<DescribedPlan>} createPlan
 * @param {{ commit: Commit, notFoundError?: Error }} options `notFoundError` is thrown instead of NOT_FOUND.
 * @returns {Promise<StoredFile>}
 */
export async function changeInPlace({ vault, id, storedId, signal }, createPlan, { commit, notFoundError }) {
  /** @type {(header: Header, found: ObjectSnapshot) => Promise<DescribedPlan>} */
  async function checkAndPlan(header, storedObject) {
    const plan = await createPlan(header)
    // Throws for an invalid container length, which must happen before any write.
    getObjectPlaintextSize(storedObject)
    return plan
  }
  const result = await rewriteObject(vault.store, storedId, checkAndPlan, {
    signal,
    beforePublish: (header, condition) => commit.check(header, condition),
  })
  if ('missing' in result) throw notFoundError ?? result.missing
  return describeResult(id, result.found, result.plan)
}

/**
 * Validates only the fields in `update`. Existing fields are preserved verbatim, including unknown ones.
 * @param {UpdateOptions['metadata']} update
 * @returns {Changes['revise']}
 */
function createMetadataReviser(update) {
  const entries = Object.entries(checkObject('metadata', update))
  const withoutNulls = Object.fromEntries(entries.map(([name, value]) => [name, value ?? undefined]))
  const checked = JSON.parse(metadataToJson(withoutNulls))
  return (fields) => ({ ...fields, ...Object.fromEntries(entries.map(([name]) => [name, checked[name]])) })
}

/**
 * @param {ObjectCall} call
 * @param {UpdateOptions} options
 * @returns {Promise<StoredFile>}
 */
export async function updateObject(call, { metadata, ifMatch }) {
  const revise = createMetadataReviser(metadata)
  const matchesEtag = createEtagMatcher(ifMatch)
  if (matchesEtag) checkSupported(call.vault.store, 'write', { version: '' })
  const settings = await call.resolveReadSettings()

  /** @param {Header} header */
  async function planIfMatching(header) {
    if (matchesEtag && !matchesEtag(computeEtag(header))) throw createEtagMismatchError(call.id)
    return planRewrite(header, { ...settings, context: call.getReadContext(header) }, { slots: SAME_SLOTS, revise })
  }
  const notFoundError = matchesEtag && createEtagMismatchError(call.id)
  return commitWrite(call, undefined, (commit) =>
    changeInPlace(call, planIfMatching, { commit, notFoundError }),
  ).finally(settings.release)
}
