import fs from 'node:fs'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { listTreePaths, writeFileTree, buildRawTar } from '../support/backups.js'
import { flipBit, createSeededBytes, createTempDirectory } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'
import {
  extractToTempDirectory,
  generateFiles,
  createCompressibleBytes,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'

export const CHUNK_BYTES = 4096
const FRAME_BYTES = CHUNK_BYTES + 16

/** Encrypts `plaintext`, and corrupts one byte in each chunk that contains one of `positions`. */
export async function encryptAndCorrupt(plaintext, positions) {
  let container = await encryptWithTestKey(plaintext, { chunkSize: CHUNK_BYTES })
  const headerBytes = container.length - plaintext.length - 16 * (Math.floor(plaintext.length / CHUNK_BYTES) + 1)
  for (const chunk of new Set(positions.map((offset) => Math.floor(offset / CHUNK_BYTES))))
    container = flipBit(container, headerBytes + chunk * FRAME_BYTES)
  return container
}

/** Salvages `source` and classifies `files` by outcome. `corrupt` lists restored files that match none of `files`. */
export async function salvageAndClassify(t, source, files, options) {
  const { directory, errors, warnings } = await extractToTempDirectory(t, source, { salvage: true, ...options })
  const restored = fs.existsSync(directory)
    ? listTreePaths(directory).filter((name) => fs.statSync(join(directory, name)).isFile())
    : []
  const corrupt = restored.filter((name) => !files[name]?.equals(fs.readFileSync(join(directory, name))))
  const lost = Object.keys(files).filter((name) => !restored.includes(name))
  const unreported = lost.filter((name) => !errors.some(({ path }) => path === name))
  const falselyReported = errors.filter(({ path }) => restored.includes(path))
  return { corrupt, lost, unreported, falselyReported, warnings, errors, summary: errors.at(-1)?.message }
}

export async function packFiles(t, files, options) {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, files)
  const named = Object.entries(files).map(([name, bytes]) => [`d/${name}`, bytes])
  return { plaintext: await packToBuffer(root, options), files: Object.fromEntries(named) }
}

export const NO_DISCREPANCIES = { corrupt: [], unreported: [], falselyReported: [] }
export const getDiscrepancies = ({ corrupt, unreported, falselyReported }) => ({ corrupt, unreported, falselyReported })
export const innerTar = buildRawTar(
  Array.from({ length: 40 }, (_, index) => ({ path: `inner/${index}`, body: createSeededBytes(600, index) })),
)

/** Corrupts an archive with nested tars at seeded offsets, and checks the salvage result. */
export async function checkRandomCorruption(t, { compress, runs }) {
  const stored = await packFiles(t, { x: createSeededBytes(70_000), y: createSeededBytes(3000) }, { compress })
  const { plaintext, files } = await packFiles(
    t,
    {
      ...generateFiles(30, (index) => createCompressibleBytes(index * 100, index)),
      ...Object.fromEntries(
        [1, 2, 3, 4, 5, 6].map((index) => [`${'é'.repeat(80)}${index}`, createSeededBytes(700 * index)]),
      ),
      'a.tar': innerTar,
      'b.tar': stored.plaintext,
      'c-no-end.tar': innerTar.subarray(0, -1024),
      ...(compress && { large: createSeededBytes(compress.format === 'zstd' ? 4_300_000 : 1_100_000) }),
      'ü-last.tar': innerTar,
    },
    { compress },
  )
  const position = fc.integer({ min: 0, max: plaintext.length - 1 })
  const property = fc.asyncProperty(
    fc.array(fc.noBias(position), { minLength: 1, maxLength: 3 }),
    async (positions) => {
      const { corrupt, unreported, falselyReported, summary, warnings } = await salvageAndClassify(
        t,
        await encryptAndCorrupt(plaintext, positions),
        files,
      )
      const isLossReported = unreported.length === 0 || /may be lost without being reported/.test(summary)
      return (
        (corrupt.length === 0 || /no index to confirm/.test(warnings)) && falselyReported.length === 0 && isLossReported
      )
    },
  )
  await t.resolves(fc.assert(property, getFuzzSettings(runs)))
}
