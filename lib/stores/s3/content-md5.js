// Content-MD5 costs a pass over each request body, so it is sent only to a server whose responses show that it needs it.

import { createMd5Hasher } from '../../crypto/node/object-hashers.js'
import { RequestFailure } from '../network/failures.js'
import { hasErrorResponse } from './failures.js'
import { verifiesOnlyMd5 } from './services.js'

/** The use of Content-MD5 for one bucket. */
export class ContentMd5 {
  #client
  #wasDemanded = false
  #isOnlyVerifiedChecksum = false

  /** @param {import('@aws-sdk/client-s3').S3Client} client */
  constructor(client) {
    this.#client = client
  }

  get isRequired() {
    return this.#wasDemanded || this.#isOnlyVerifiedChecksum
  }

  /** @param {Record<string, string | undefined>} [headers] */
  recordResponse(headers) {
    if (createMd5Hasher) this.#isOnlyVerifiedChecksum ||= verifiesOnlyMd5(headers)
  }

  /**
   * A bucket with an object lock requires a checksum of each upload, and the client may be configured to send none.
   * @param {unknown} error Of a request whose body had no Content-MD5.
   * @returns {boolean} Whether the server demands that header. If so, every later body gets it.
   */
  recordRejection(error) {
    const isDemand = hasErrorResponse(error, 400) && /content-md5/i.test(/** @type {Error} */ (error).message)
    this.#wasDemanded ||= isDemand
    return isDemand
  }

  /**
   * Checks a body that was sent before the server was known to verify only Content-MD5. The retry has that header.
   * @param {Buffer} body
   * @param {{ ETag?: string }} output
   */
  async checkEtag(body, { ETag }) {
    if (!this.#isOnlyVerifiedChecksum) return
    if (ETag?.includes(Buffer.from(await this.compute(body), 'base64').toString('hex'))) return
    const message = "S3's ETag is not the MD5 of the uploaded bytes. Check the network and any proxy."
    // After an indeterminate failure, a write that finds its own id in the corrupt object would succeed.
    throw Object.assign(new RequestFailure(message, {}), { isIndeterminate: false })
  }

  /**
   * @param {Buffer} body
   * @returns {Promise<string>} The header's value.
   */
  async compute(body) {
    // In FIPS mode, only the client can supply MD5.
    const hasher = (await createMd5Hasher?.()) ?? new this.#client.config.md5()
    hasher.update(body)
    return Buffer.from(await ('getDigest' in hasher ? hasher.getDigest() : hasher.digest())).toString('base64')
  }
}
