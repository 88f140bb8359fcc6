import { createCipher } from '#ciphers'
import { copyBytes } from '../bytes.js'
import { createFrameNonce, getFrameOverhead } from './frames.js'

/** @import { ChunkCipher, CipherName } from '../crypto/contract.js' */
/** @import { RejectedFrame } from './frames.js' */
/** @import { SignatureKeys } from './signatures.js' */

/** @typedef {{ cipher: CipherName, signed?: boolean }} FrameKind What determines the cost of a frame. Keys, headers and write settings have it. */
/** @typedef {FrameKind & { chunkSize: number, key: Uint8Array, macKey: Uint8Array, signatureKeys?: SignatureKeys }} FrameKeys */

/**
 * A ChunkCipher whose `open` may also return 'forged', for a valid tag with an invalid signature.
 * @typedef {Pick<ChunkCipher, 'seal'> & {
 *   open: (...args: Parameters<ChunkCipher['open']>) => boolean | 'forged' | Promise<boolean | 'forged'> }} FrameCodec
 */
/** @typedef {(cipher: ChunkCipher, keys: SignatureKeys, expectedBytes?: number) => Promise<FrameCodec>} AddSignatures */
/** @typedef {'seal' | 'open'} Direction */

/**
 * Consecutive chunks or frames, starting at `index`. All have the full size, unless `last` is set.
 * The run then ends with the container's last chunk, which is short and may be empty.
 * @typedef {{ direction: Direction, index: number, last: boolean }} Run
 */

/** @type {Record<CipherName, number>} */
const CIPHER_COSTS = { 'aes-gcm': 1, 'aes-ctr': 2, secretbox: 4 }
const SIGNATURE_COST = 6

/**
 * Returns the approximate CPU time of a frame, relative to AES-GCM. It decides whether and when a job uses workers.
 * @param {FrameKind} kind
 */
export const getFrameCost = ({ cipher, signed }) => CIPHER_COSTS[cipher] + (signed ? SIGNATURE_COST : 0)

/** Seals and opens the frames of one container. Every code path, on every thread and platform, calls `process`. */
export class FrameCipher {
  /** @type {FrameKeys | undefined} */
  #keys
  /** @type {FrameCodec | undefined} */
  #cipher
  #addSignatures
  /**
   * The size of the job, if it is known before the first `process`. That call chooses the cipher's implementation.
   * @type {number | undefined}
   */
  expectedBytes

  /**
   * @param {FrameKeys} keys Zeroed by `destroy`.
   * @param {AddSignatures} [addSignatures] Required with `signatureKeys`. Only a signed container loads its module.
   */
  constructor(keys, addSignatures) {
    this.#keys = keys
    this.#addSignatures = /** @type {AddSignatures} */ (addSignatures)
    /** How many bytes longer a frame is than its chunk. */
    this.overhead = getFrameOverhead(keys.signed)
    this.chunkSize = keys.chunkSize
  }

  /** A worker constructs its own FrameCipher from these. */
  get keys() {
    this.#checkNotDestroyed()
    return /** @type {FrameKeys} */ (this.#keys)
  }

  /** The cipher references the keys that `destroy` zeroes. Continuing would seal under an all-zero key. */
  #checkNotDestroyed() {
    if (!this.#keys) throw new Error('The file is closed.')
  }

  /**
   * The size of one unit of input: a full chunk when sealing, and a full frame when opening.
   * @param {Direction} direction
   */
  getUnitSize(direction) {
    return direction === 'seal' ? this.chunkSize : this.chunkSize + this.overhead
  }

  /**
   * @param {Pick<Run, 'direction' | 'last'>} run
   * @param {number} inputLength
   */
  getOutputLength({ direction, last }, inputLength) {
    const overhead = (Math.floor(inputLength / this.getUnitSize(direction)) + Number(last)) * this.overhead
    return direction === 'seal' ? inputLength + overhead : inputLength - overhead
  }

  /** Loads the cipher. After that, `process` is synchronous in Node. */
  async load() {
    const { cipher: name, key, macKey, signatureKeys } = this.keys
    if (this.#cipher) return
    const cipher = await createCipher(name, key, macKey, this.expectedBytes)
    this.#cipher = signatureKeys ? await this.#addSignatures(cipher, signatureKeys, this.expectedBytes) : cipher
  }

  /**
   * @param {Run} run
   * @param {Uint8Array} input Not changed.
   * @param {Uint8Array} output It has `getOutputLength()` bytes, and does not overlap the input.
   * @returns {RejectedFrame[] | Promise<RejectedFrame[]>} The frames that did not open. Their chunks are zeros.
   */
  process(run, input, output) {
    this.#checkNotDestroyed()
    const cipher = this.#cipher
    const { direction, index, last } = run
    if (!cipher) {
      if (last && index === 0) this.expectedBytes ??= input.length
      return this.load().then(() => this.process(run, input, output))
    }
    const inputUnitSize = this.getUnitSize(direction)
    const outputUnitSize = direction === 'seal' ? this.chunkSize + this.overhead : this.chunkSize
    const fullUnitCount = Math.floor(input.length / inputUnitSize)
    /** @type {(unitIndex: number) => Uint8Array} */
    const getOutputUnit = (unitIndex) => output.subarray(unitIndex * outputUnitSize, (unitIndex + 1) * outputUnitSize)
    const outcomes = []
    for (let unitIndex = 0; unitIndex < fullUnitCount + Number(last); unitIndex++) {
      const unit = input.subarray(unitIndex * inputUnitSize, (unitIndex + 1) * inputUnitSize)
      outcomes.push(
        cipher[direction](
          createFrameNonce(index + unitIndex, unitIndex === fullUnitCount),
          unit,
          getOutputUnit(unitIndex),
        ),
      )
    }
    /** @param {unknown[]} settled */
    function collectRejectedFrames(settled) {
      const damaged = []
      for (let unitIndex = 0; direction === 'open' && unitIndex < settled.length; unitIndex++) {
        if (settled[unitIndex] === true) continue
        getOutputUnit(unitIndex).fill(0)
        damaged.push({ index: index + unitIndex, isForged: settled[unitIndex] === 'forged' })
      }
      return damaged
    }
    return outcomes[0] instanceof Promise
      ? Promise.all(outcomes).then(collectRejectedFrames)
      : collectRejectedFrames(outcomes)
  }

  /** Returns a copy for opening, with its own secret keys. It stays usable when this one is destroyed. */
  clone() {
    const { keys } = this
    return new FrameCipher({ ...keys, key: copyBytes(keys.key), macKey: copyBytes(keys.macKey) }, this.#addSignatures)
  }

  destroy() {
    this.#keys?.key.fill(0)
    this.#keys?.macKey.fill(0)
    this.#keys?.signatureKeys?.secretKey?.fill(0)
    this.#keys = undefined
  }
}
