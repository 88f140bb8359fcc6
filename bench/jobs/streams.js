import { createCipheriv, createDecipheriv } from 'node:crypto'
import { createReadStream, createWriteStream, readFileSync, writeFileSync } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { importFromCheckout } from '../harness/checkouts.js'
import { KiB } from '../harness/plaintext.js'
import { measureCost } from '../harness/measure.js'

/** @import { Readable, Writable } from 'node:stream' */

/** @typedef {'encrypt' | 'decrypt'} Direction */
/** @typedef {Record<Direction, (source: Readable, sink: Writable) => Promise<unknown>>} Library */
/** @typedef {{ tool: string, root?: string, direction: Direction, from: string, to: string, readBytes: number }} Task `root` is a checkout's. */

// A fixed key: each direction runs in its own process, and the data is not secret.
const KEY = new Uint8Array(32).fill(7)

/**
 * @param {() => NodeJS.ReadWriteStream} createEncryptor
 * @param {() => NodeJS.ReadWriteStream} createDecryptor
 * @returns {Library}
 */
const createLibrary = (createEncryptor, createDecryptor) => ({
  encrypt: (source, sink) => pipeline(source, createEncryptor(), sink),
  decrypt: (source, sink) => pipeline(source, createDecryptor(), sink),
})

/** @param {string} root */
async function loadChunkcrypt(root) {
  /** @type {typeof import('../../lib/index.js')} */
  const { createDecryptStream, createEncryptStream, secretKey } = await importFromCheckout(root)
  const key = secretKey(KEY)
  return createLibrary(
    () => createEncryptStream({ key }),
    () => createDecryptStream({ key }),
  )
}

/** @type {Record<string, (task: Task) => Promise<Library>>} */
const PEERS = {
  // One message, whose plaintext is released before its only tag is verified.
  async createCipheriv({ from, to }) {
    const iv = new Uint8Array(12)
    return {
      async encrypt(source, sink) {
        const cipher = createCipheriv('aes-256-gcm', KEY, iv)
        await pipeline(source, cipher, sink)
        writeFileSync(`${to}.tag`, cipher.getAuthTag())
      },
      decrypt: (source, sink) =>
        pipeline(source, createDecipheriv('aes-256-gcm', KEY, iv).setAuthTag(readFileSync(`${from}.tag`)), sink),
    }
  },

  // Configured for speed: the defaults are 4 KiB frames and an ECDSA signature, which chunkcrypt does not compute.
  async 'AWS Encryption SDK'() {
    const aws = await import('@aws-crypto/client-node')
    const { encryptStream, decryptStream } = aws.buildClient()
    const keyring = new aws.RawAesKeyringNode({
      keyName: 'bench',
      keyNamespace: 'bench',
      unencryptedMasterKey: KEY.slice(),
      wrappingSuite: aws.RawAesWrappingSuiteIdentifier.AES256_GCM_IV12_TAG16_NO_PADDING,
    })
    const suiteId = aws.AlgorithmSuiteIdentifier.ALG_AES256_GCM_IV12_TAG16_HKDF_SHA512_COMMIT_KEY
    return createLibrary(
      () => encryptStream(keyring, { suiteId, frameLength: 64 * KiB }),
      () => decryptStream(keyring),
    )
  },

  async 'age-encryption'() {
    const [age, { bech32 }] = await Promise.all([import('age-encryption'), import('@scure/base')])
    const identity = bech32.encodeFromBytes('age-secret-key-', KEY).toUpperCase()
    const [encrypter, decrypter] = [new age.Encrypter(), new age.Decrypter()]
    encrypter.addRecipient(await age.identityToRecipient(identity))
    decrypter.addIdentity(identity)
    // Readable.toWeb counts its high-water mark in chunks rather than bytes, and would read a whole file ahead.
    /** @type {(source: Readable) => ReadableStream<Uint8Array>} */
    const toWeb = (source) => /** @type {any} */ (ReadableStream).from(source)
    return {
      encrypt: async (source, sink) => pipeline(await encrypter.encrypt(toWeb(source)), sink),
      decrypt: async (source, sink) => pipeline(await decrypter.decrypt(toWeb(source)), sink),
    }
  },
}

/** @param {Task} task */
export async function measureFileToFile(task) {
  const library = await (task.root ? loadChunkcrypt(task.root) : PEERS[task.tool](task))
  return measureCost(() =>
    library[task.direction](createReadStream(task.from, { highWaterMark: task.readBytes }), createWriteStream(task.to)),
  )
}
