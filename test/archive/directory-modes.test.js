// A directory's mode is often the only protection of its files, so a restore must not silently leave it more permissive.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { createSeededBytes, createTempDirectory } from '../support/common.js'
import { CHUNK_BYTES, encryptAndCorrupt } from './salvage-support.js'
import {
  extractToTempDirectory,
  buildIndexedTar,
  key,
  getOwnerAndMode,
  createOneShotStream,
  encryptWithTestKey,
} from './support.js'

const getMode = (...path) => getOwnerAndMode(join(...path))[2]
const ITEMS = [
  { name: 'before', body: createSeededBytes(70_000) },
  { name: 'private', type: 'folder', mode: 0o700 },
  { name: 'private/first', body: createSeededBytes(3 * CHUNK_BYTES, 1) },
  { name: 'private/secret', body: createSeededBytes(300_000, 2) },
  { name: 'z' },
]
const tar = await buildIndexedTar(ITEMS)
const archive = await encryptWithTestKey(tar)

/** Extracts into a destination where the directory `private` already exists with `mode`. */
async function extractOverExisting(t, source, mode, options) {
  const directory = createTempDirectory(t)
  fs.mkdirSync(join(directory, 'private'))
  fs.chmodSync(join(directory, 'private'), mode)
  const warnings = []
  await extractArchive(source, directory, { key, onWarning: (message) => warnings.push(message), ...options })
  return { mode: getMode(directory, 'private'), warnings }
}

t.test('an existing directory that stays more permissive than the archived mode causes a warning', async (t) => {
  const expectedPermissive = {
    mode: 0o755,
    warnings: { length: 1, 0: /private" already existed.* mode 755.* has 700/ },
  }
  t.match(await extractOverExisting(t, archive, 0o755), expectedPermissive)
  t.match(
    await extractOverExisting(t, archive, 0o755, { paths: ['private/secret'], overwrite: true }),
    expectedPermissive,
  )
  t.same(await extractOverExisting(t, archive, 0o755, { overwrite: true }), { mode: 0o700, warnings: [] })
  t.same(await extractOverExisting(t, archive, 0o755, { paths: ['before'] }), { mode: 0o755, warnings: [] })
  t.same(await extractOverExisting(t, archive, 0o700), { mode: 0o700, warnings: [] })
})

t.test('group bits that only reflect the archived ACL mask cause no warning', async (t) => {
  const acl = 'user::rwx,user:4001:rwx,group::---,mask::rwx,other::---'
  const shared = await encryptWithTestKey(
    await buildIndexedTar(ITEMS.map((item) => (item.type ? { ...item, acl } : item))),
  )
  for (const paths of [undefined, ['private/secret']]) {
    t.same(await extractOverExisting(t, shared, 0o770, { paths }), { mode: 0o770, warnings: [] })
  }
})

t.test('a private directory is restricted before any file appears in it', async (t) => {
  const asRoot = await encryptWithTestKey(
    await buildIndexedTar([{ name: '.', type: 'folder', mode: 0o700 }, ...ITEMS.slice(2)]),
  )
  for (const [source, watched, exists] of [
    [archive, 'private', true],
    [asRoot, '.', false],
  ]) {
    const directory = join(createTempDirectory(t), 'out')
    if (exists) fs.mkdirSync(join(directory, watched), { recursive: true, mode: 0o755 })
    const modes = new Set()
    const onProgress = () => fs.existsSync(join(directory, 'private/first')) && modes.add(getMode(directory, watched))
    await extractArchive(source, directory, { key, overwrite: true, onProgress })
    t.same([...modes], [0o700])
  }
})

t.test('salvage restores a directory mode from the index when the header is lost', async (t) => {
  const plaintext = await buildIndexedTar(ITEMS.map((item) => (item.type ? { ...item, mode: 0o710 } : item)))
  const damaged = await encryptAndCorrupt(plaintext, [plaintext.indexOf('private/')])
  for (const source of [damaged, createOneShotStream(damaged)]) {
    const { directory } = await extractToTempDirectory(t, source, { salvage: true })
    t.same([getMode(directory, 'private'), fs.readdirSync(join(directory, 'private'))], [0o710, ['secret']])
  }
})

t.test('salvage sets mode 0700 when both the directory header and the index are lost', async (t) => {
  const damaged = await encryptAndCorrupt(tar, [tar.indexOf('private/'), tar.indexOf('pax_global_header')])
  const { directory, warnings } = await extractToTempDirectory(t, damaged, { salvage: true })
  t.equal(getMode(directory, 'private'), 0o700)
  t.match(warnings.at(-1), /mode of the directory ".*private" is lost/)
})

t.test(
  'what is restored into a more permissive directory excludes the users whom the archived one excluded',
  async (t) => {
    const items = [
      { name: 'public', body: 'x' },
      { name: 'private', type: 'folder', mode: 0o700 },
      { name: 'private/file' },
      { name: 'private/link', type: 'hardlink', target: 'public' },
      { name: 'private/new', type: 'folder', mode: 0o755 },
      { name: 'private/new/file' },
      { name: 'private/old', type: 'folder', mode: 0o755 },
      { name: 'private/old/file' },
    ]
    const directory = createTempDirectory(t)
    fs.mkdirSync(join(directory, 'private/old'), { recursive: true })
    for (const name of ['private', 'private/old']) fs.chmodSync(join(directory, name), 0o755)
    await extractArchive(await encryptWithTestKey(await buildIndexedTar(items)), directory, { key })
    t.same(
      items.map(({ name }) => getMode(directory, name)),
      [0o644, 0o755, 0o600, 0o600, 0o700, 0o644, 0o755, 0o600],
    )
  },
)

t.test('a parent directory that the archive lacks is private', async (t) => {
  const source = await encryptWithTestKey(await buildIndexedTar([{ name: 'home/ann/file' }]))
  const { directory } = await extractToTempDirectory(t, source)
  t.same([getMode(directory, 'home'), getMode(directory, 'home/ann')], [0o700, 0o700])
})
