// Signing keys, and the edits that a reader who has a container's file key can make to it.

import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { createCipher } from '../../lib/crypto/node/ciphers.js'
import { createFrameNonce } from '../../lib/format/frames.js'
import { parseHeader } from '../../lib/format/header.js'
import { sealMetadata } from '../../lib/format/metadata.js'
import { deriveKey, withFileSecret } from '../../lib/keys/envelope.js'
import { resolveKeys } from '../../lib/keys/parse.js'
import { rekeyHeader } from '../../lib/keys/slot-changes.js'

function loadKeyPair(name) {
  const path = fileURLToPath(new URL(`../fixtures/signing/${name}`, import.meta.url))
  return { path, privateKey: readFileSync(path, 'utf8'), publicKey: readFileSync(`${path}.pub`, 'utf8').trim() }
}

export const SIGNER = loadKeyPair('signer')
export const OTHER_SIGNER = loadKeyPair('stranger')

/**
 * Opens a signed container, lets `edit` change its parts, and seals them again with valid tags and a valid MAC.
 * @param {(parts: { fields: object, frames: { chunk: Buffer, signature: Buffer }[], binding: Uint8Array }) => unknown} edit
 *   It may return the text of the metadata.
 */
export async function editContainer(container, key, edit) {
  const header = await parseHeader(container)
  return withFileSecret(header, { keys: resolveKeys(key).keys }, async (secret, _, fields) => {
    const [payloadKey, macKey] = [await deriveKey(secret, 'payload'), await deriveKey(secret, 'payload mac')]
    const cipher = await createCipher(header.cipher, payloadKey, macKey, 0)
    const frameSize = header.chunkSize + 80
    const frames = []
    for (let offset = header.bytes.length; offset < container.length; offset += frameSize) {
      const frame = container.subarray(offset, offset + frameSize)
      const plaintext = Buffer.alloc(frame.length - 16)
      cipher.open(createFrameNonce(frames.length, frame.length < frameSize), frame, plaintext)
      frames.push({ chunk: plaintext.subarray(0, -64), signature: plaintext.subarray(-64) })
    }
    const result = await edit({ fields, frames, binding: secret.binding })
    const json = typeof result === 'string' ? result : JSON.stringify(fields)
    const sealedMetadata = await sealMetadata(json, await deriveKey(secret, 'metadata'))
    const sealedFrames = frames.map(({ chunk, signature }, index) => {
      const frame = Buffer.alloc(chunk.length + 80)
      cipher.seal(createFrameNonce(index, index === frames.length - 1), Buffer.concat([chunk, signature]), frame)
      return frame
    })
    return Buffer.concat([await rekeyHeader({ header, secret }, header.slots, [], sealedMetadata), ...sealedFrames])
  })
}

/** Changes one byte of the chunk at `index`. */
export const forgeChunk = (container, key, index) =>
  editContainer(container, key, ({ frames }) => void (frames.at(index).chunk[0] ^= 1))
