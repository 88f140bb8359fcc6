import { createDecryptStream, createEncryptStream, decrypt, encrypt, generateKey } from 'chunkcrypt/browser'

/** @typedef {import('../../lib/crypto/contract.js').CipherName} CipherName */

/**
 * @param {Uint8Array} bytes
 * @param {TransformStream} transform
 * @returns {Promise<number>} The number of output bytes.
 */
async function pipeThroughTransform(bytes, transform) {
  let [read, written] = [0, 0]
  await new ReadableStream({
    pull: (source) => (read < bytes.length ? source.enqueue(bytes.subarray(read, (read += 2 ** 20))) : source.close()),
  })
    .pipeThrough(transform)
    .pipeTo(new WritableStream({ write: (buffer) => void (written += buffer.length) }))
  return written
}

/**
 * Alternates chunkcrypt with a single AES-GCM call over the same bytes. Round 0 is a warm-up and is discarded.
 * @param {{ cipher: CipherName, size: number, rounds: number }} options
 * @returns {Promise<{ measure: string, ours: number[], bare: number[] }[]>} In MB/s.
 */
export async function measureCipher({ cipher, size, rounds }) {
  const plaintext = new Uint8Array(size)
  for (let offset = 0; offset < size; offset += 65536)
    crypto.getRandomValues(plaintext.subarray(offset, offset + 65536))
  const key = generateKey()
  const container = await encrypt(plaintext, { key, cipher })
  const opened = await decrypt(container, { key })
  if (opened.length !== size || opened.some((byte, offset) => byte !== plaintext[offset]))
    throw new Error(`${cipher}: the decrypted bytes differ from the plaintext`)

  const bareKey = await crypto.subtle.generateKey({ name: 'AES-GCM', length: 256 }, false, ['encrypt', 'decrypt'])
  const createGcmParams = () => ({ name: 'AES-GCM', iv: crypto.getRandomValues(new Uint8Array(12)) })
  const sealParams = createGcmParams()
  const sealed = await crypto.subtle.encrypt(sealParams, bareKey, plaintext)
  const sealWithWebCrypto = () => crypto.subtle.encrypt(createGcmParams(), bareKey, plaintext)
  const openWithWebCrypto = () => crypto.subtle.decrypt(sealParams, bareKey, sealed)
  /** @type {Record<string, (() => Promise<unknown>)[]>} */
  const pairs = {
    encrypt: [() => encrypt(plaintext, { key, cipher }), sealWithWebCrypto],
    decrypt: [() => decrypt(container, { key }), openWithWebCrypto],
    'encrypt stream': [() => pipeThroughTransform(plaintext, createEncryptStream({ key, cipher })), sealWithWebCrypto],
    'decrypt stream': [() => pipeThroughTransform(container, createDecryptStream({ key })), openWithWebCrypto],
  }
  const results = []
  for (const [measure, pair] of Object.entries(pairs)) {
    /** @type {number[][]} */
    const speeds = [[], []]
    for (let round = 0; round <= rounds; round++) {
      for (const side of round % 2 ? [0, 1] : [1, 0]) {
        const startTime = performance.now()
        await pair[side]()
        if (round > 0) speeds[side].push(size / 1000 / (performance.now() - startTime))
      }
    }
    results.push({ measure, ours: speeds[0], bare: speeds[1] })
  }
  return results
}
