// Compares the native cipher with node:crypto. If native calls are unavailable, paths.test.js checks the reason.
import { createCipheriv, createPrivateKey } from 'node:crypto'
import * as fc from 'fast-check'
import t from 'tap'
import { gcm as portableGcm } from '../../lib/crypto/node/primitives.js'
import { bindNative } from '../../lib/native/bind.js'
import { linkGcm, nativeGcm, selfTestGcm } from '../../lib/native/gcm.js'
import { flipBit, createSeededBytes } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'

const native = nativeGcm.load()
const [KEY, NONCE] = [createSeededBytes(32, 1), createSeededBytes(12, 2)]

function sealNatively(key, nonce, chunk) {
  const frame = Buffer.alloc(chunk.length + 16)
  native.seal(key, nonce, chunk, frame)
  return frame
}

/** Loads the real cipher, with `intercept(name, call)` wrapping each C function. */
const loadInstrumentedGcm = (intercept) =>
  bindNative((linker) =>
    linkGcm({
      declare(prototype) {
        const call = linker.declare(prototype)
        return (...args) => intercept(/(\w+)\(/.exec(prototype)[1], () => call(...args))
      },
    }),
  ).load()

t.test('the self-test rejects a cipher with any single fault', async (t) => {
  const validGcm = {
    seal: (key, ...args) => portableGcm(key).seal(...args),
    open: (key, nonce, frame, chunk) => portableGcm(key).open(nonce, frame, chunk.fill(0)),
  }
  const faults = {
    'ignores its key': {
      seal: (_, ...args) => validGcm.seal(KEY, ...args),
      open: (_, ...args) => validGcm.open(KEY, ...args),
    },
    'accepts a forged tag': { open: (...args) => validGcm.open(...args) || true },
    'rejects every frame': { open: () => false },
    'leaves unauthenticated plaintext': { open: (...args) => validGcm.open(...args) || !args[3].fill(1) },
  }
  t.equal(selfTestGcm(validGcm), validGcm)
  for (const [name, fault] of Object.entries(faults))
    t.throws(() => selfTestGcm({ ...validGcm, ...fault }), /self-test/, name)
})

if (native) {
  t.test('it seals and opens as node:crypto does, at any length and alignment', async (t) => {
    const length = fc.oneof(fc.nat(200), fc.integer({ min: 65536 - 40, max: 65536 + 40 }), fc.nat(200_000))
    const property = fc.property(length, fc.nat(63), fc.nat(255), (length, offset, seed) => {
      const [key, nonce] = [createSeededBytes(32, seed), createSeededBytes(12, 255 - seed)]
      const chunk = createSeededBytes(offset + length, seed).subarray(offset)
      const expected = Buffer.alloc(length + 16)
      portableGcm(key).seal(nonce, chunk, expected)
      const memory = Buffer.alloc(offset + length + 16, 0xee)
      const opened = memory.subarray(offset, offset + length)
      const isOpened = native.open(key, nonce, expected, opened) && opened.equals(chunk)
      const guardBytes = Buffer.concat([memory.subarray(0, offset), memory.subarray(offset + length)])
      return sealNatively(key, nonce, chunk).equals(expected) && isOpened && guardBytes.every((byte) => byte === 0xee)
    })
    await t.resolves(fc.assert(property, getFuzzSettings(300)))
  })

  t.test('a frame with any flipped bit zeroes the output and leaves the OpenSSL error queue empty', async (t) => {
    const frame = sealNatively(KEY, NONCE, createSeededBytes(100))
    const leakingOffsets = [...frame.keys()].filter((offset) => {
      const chunk = Buffer.alloc(100, 1)
      return native.open(KEY, NONCE, flipBit(frame, offset, offset % 8), chunk) || chunk.some(Boolean)
    })
    t.same(leakingOffsets, [])
    t.throws(() => createPrivateKey('no key'), { code: 'ERR_OSSL_UNSUPPORTED' })
    t.equal(createCipheriv('aes-256-gcm', KEY, NONCE).update('a').length, 1)
  })

  t.test('invalid lengths and types are rejected before the native call', async (t) => {
    const detached = new Uint8Array(116)
    structuredClone(detached.buffer, { transfer: [detached.buffer] })
    const spoofedLengthArray = Object.defineProperties(new Uint8Array(20), {
      length: { value: 116 },
      byteLength: { value: 116 },
    })
    const [chunk, frame] = [new Uint8Array(100), new Uint8Array(116)]
    for (const [key, nonce, testChunk, testFrame, error] of [
      [KEY.subarray(1), NONCE, chunk, frame, /key must have 32/],
      [KEY, NONCE.subarray(1), chunk, frame, /nonce must have 12/],
      [KEY, NONCE, chunk, frame.subarray(1), /16 bytes longer/],
      [KEY, NONCE, chunk, detached, /16 bytes longer/],
      [KEY, NONCE, chunk, spoofedLengthArray, /16 bytes longer/],
      [KEY, NONCE, chunk, 'a'.repeat(116), TypeError],
    ]) {
      t.throws(() => native.seal(key, nonce, testChunk, testFrame), error)
      t.throws(() => native.open(key, nonce, testFrame, testChunk), error)
    }
  })

  t.test('no context, and so no key, outlives a call, whichever step fails', async (t) => {
    let contextCount = 0
    let failingCall
    const cipher = loadInstrumentedGcm((name, call) => {
      contextCount += { EVP_CIPHER_CTX_new: 1, EVP_CIPHER_CTX_free: -1 }[name] ?? 0
      const result = call()
      return name === failingCall ? 0 : result
    })
    const frame = sealNatively(KEY, NONCE, createSeededBytes(100))
    t.ok(cipher.open(KEY, NONCE, frame, Buffer.alloc(100)))
    for (failingCall of ['EVP_CipherInit_ex', 'EVP_CipherUpdate', 'EVP_CIPHER_CTX_ctrl', 'EVP_CipherFinal_ex']) {
      const chunk = Buffer.alloc(100)
      const open = () => cipher.open(KEY, NONCE, frame, chunk)
      t.throws(() => cipher.seal(KEY, NONCE, chunk, Buffer.alloc(116)), /OpenSSL failed/, failingCall)
      if (failingCall === 'EVP_CipherFinal_ex') t.equal(open(), false)
      else t.throws(open, /OpenSSL failed/)
      t.same([contextCount, chunk.some(Boolean)], [0, false])
    }
  })
}
