// A key for each tenant, kept in your database and wrapped by AWS KMS. Pass `getKey` as the vault's `key`. A process
// then makes one KMS call for each tenant every five minutes, where a `keyService` makes one for each file.
//
// - The role needs kms:GenerateDataKeyWithoutPlaintext and kms:Decrypt.
// - Back up the wrapped keys, because the files cannot be read without them.
// - If KMS is throttled or down, a request's status is 503.
// - A revocation takes effect within five minutes, or at once if you delete the tenant's row and call `forgetKey` on
//   every server.

import { DecryptCommand, GenerateDataKeyWithoutPlaintextCommand } from '@aws-sdk/client-kms'
import { LRUCache } from 'lru-cache'
import { secretKey } from 'chunkcrypt'

/**
 * @param {object} options
 * @param {import('@aws-sdk/client-kms').KMSClient} options.kms
 * @param {string} options.keyId
 * @param {Map<string, Uint8Array | undefined>} options.wrappedKeys Replace it with a table whose primary key is the tenant.
 */
export function createTenantKeys({ kms, keyId, wrappedKeys }) {
  /** @param {string} tenant */
  const getScope = (tenant) => ({ KeyId: keyId, EncryptionContext: { tenant } })

  /** @param {string} tenant */
  async function addTenant(tenant) {
    const command = new GenerateDataKeyWithoutPlaintextCommand({ ...getScope(tenant), NumberOfBytes: 32 })
    const { CiphertextBlob } = await kms.send(command, { abortSignal: AbortSignal.timeout(10_000) })
    // Insert only: the files of a tenant whose key is replaced are lost.
    if (!wrappedKeys.has(tenant)) wrappedKeys.set(tenant, CiphertextBlob)
  }

  /** @param {string} tenant */
  async function unwrapKey(tenant) {
    const CiphertextBlob = await wrappedKeys.get(tenant)
    if (!CiphertextBlob) return undefined
    const command = new DecryptCommand({ ...getScope(tenant), CiphertextBlob })
    const { Plaintext } = await kms.send(command, { abortSignal: AbortSignal.timeout(10_000) })
    if (!Plaintext) return undefined
    const key = secretKey(Plaintext)
    Plaintext.fill(0)
    return key
  }

  // Concurrent lookups share one call, and a failure is not cached.
  const cache = new LRUCache({ max: 10_000, ttl: 300_000, fetchMethod: unwrapKey })
  return {
    addTenant,
    /** @param {string} id */
    getKey: (id) => cache.fetch(id.split('/')[0]),
    /** @param {string} tenant */
    forgetKey: (tenant) => cache.delete(tenant),
  }
}
