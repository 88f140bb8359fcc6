// Archive sources: detects seekability, and decrypts a source in one sequential pass.

import fs from 'node:fs'
import { decryptFile } from '../../container/files.js'
import { iterateProducer } from '../../container/pump.js'
import { isStream } from '../../container/source-reader.js'
import { isStoreObject } from '../../container/source.js'
import { isOpenDescriptor } from '../../container/inputs.js'
import { ChunkcryptError } from '../../errors.js'
import { toPath } from '../../fs/io-errors.js'

/** @import { ReadOptions } from '../../container/options.js' */
/** @import { Damage } from '../../container/salvage.js' */
/** @import { ByteRange } from '../../errors.js' */
/** @import { Gap } from '../tar/input.js' */

/** @typedef {import('../../container/inputs.js').Input} ArchiveSource Any that `decryptFile` takes. */

/**
 * @param {ArchiveSource} source
 * @returns {{ name: string, isSeekable: boolean, file?: string | URL | { fd: number } }} `file` is set for a local file.
 */
export function describeSource(source) {
  if (isStoreObject(source)) return { name: 'name' in source ? String(source.name) : source.id, isSeekable: true }
  const isPath = typeof source === 'string' || source instanceof URL
  if (!isPath && !isOpenDescriptor(source)) return { name: 'the archive', isSeekable: !isStream(source) }
  const name = isPath ? toPath('source', source) : (source.name ?? `descriptor ${source.fd}`)
  try {
    return { name, file: source, isSeekable: (isPath ? fs.statSync(source) : fs.fstatSync(source.fd)).isFile() }
  } catch {
    // The later open call reports the error.
    return { name, isSeekable: true }
  }
}

/** @type {(code: 'CHUNK_DAMAGED' | 'TRUNCATED', range?: ByteRange) => ChunkcryptError} */
function createLostDataError(code, range) {
  const condition = code === 'TRUNCATED' ? 'missing' : 'damaged'
  return new ChunkcryptError(code, `It is in a ${condition} range of the archive, and is not restored.`, { range })
}

/**
 * Decrypts from the start, with backpressure.
 * @param {ArchiveSource} source
 * @param {ReadOptions} options
 * @param {(damage: Damage) => void} [onDamage] If set, damage yields a gap instead of throwing, and this is called at
 *   the end with all the damage found.
 * @returns {AsyncGenerator<Uint8Array | Gap, void>}
 */
export async function* decryptSequentially(source, options, onDamage) {
  /** @type {ByteRange[]} The damaged ranges whose zeros `decryptFile` has yet to write. */
  const damagedRanges = []
  /** @type {Damage | undefined} */
  let damage
  const salvage = onDamage && {
    salvage: true,
    onDamage: (/** @type {ByteRange} */ range) => void damagedRanges.push(range),
  }
  const buffers = iterateProducer(async (write, signal) => {
    damage = (await decryptFile(source, { write }, { ...options, ...salvage, signal })).damage
  }, options.signal)
  let position = 0
  for await (let bytes of buffers) {
    while (bytes.length > 0) {
      const [range] = damagedRanges
      const isLost = range && range.start <= position
      const length = Math.min(bytes.length, (!range ? Infinity : isLost ? range.end + 1 : range.start) - position)
      const segment = bytes.subarray(0, length)
      bytes = bytes.subarray(length)
      position += length
      if (isLost && position > range.end) damagedRanges.shift()
      yield isLost ? { lost: length, error: createLostDataError('CHUNK_DAMAGED', range) } : segment
    }
  }
  if (damage) onDamage?.(damage)
  if (damage?.missingFrom !== undefined) yield { lost: Infinity, error: createLostDataError('TRUNCATED') }
}
