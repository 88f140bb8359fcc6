import { keyService } from 'chunkcrypt'

/** @param {Uint8Array} bytes */
const toBase64 = (bytes) => Buffer.from(bytes).toString('base64')

/**
 * A key that stays inside HashiCorp Vault's transit engine.
 * @param {{ address: string, token: string, name: string, cacheTime?: number }} options `name` is the transit key's.
 */
export function createTransitKey({ address, token, name, cacheTime }) {
  /**
   * @param {'encrypt' | 'decrypt'} operation
   * @param {object} fields
   * @param {{ binding: Uint8Array, signal: AbortSignal }} call
   * @returns {Promise<Record<string, string> | null>} Null if the ciphertext is not this key's.
   */
  async function callTransit(operation, fields, { binding, signal }) {
    const response = await fetch(new URL(`/v1/transit/${operation}/${encodeURIComponent(name)}`, address), {
      method: 'POST',
      headers: { 'x-vault-token': token },
      body: JSON.stringify({ ...fields, associated_data: toBase64(binding) }),
      signal,
    })
    const { data, errors = [] } = await response.json().catch(() => ({}))
    if (response.ok) return data
    // Only this response means a wrong key. A sealed server or a rejected token is a service failure.
    if (response.status === 400 && /message authentication failed/.test(errors)) return null
    throw new Error(`Vault responded with status ${response.status}: ${errors.join('; ')}`)
  }

  return keyService({
    name: `transit/${name}`,
    cacheTime,
    async wrap(fileKey, call) {
      const result = await callTransit('encrypt', { plaintext: toBase64(fileKey) }, call)
      return Buffer.from(result?.ciphertext ?? '')
    },
    async unwrap(wrapped, call) {
      const result = await callTransit('decrypt', { ciphertext: Buffer.from(wrapped).toString() }, call)
      return result && Buffer.from(result.plaintext, 'base64')
    },
  })
}
