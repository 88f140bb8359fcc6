// `list` reads the index and `extract` reads the headers. `extract` must warn about any mismatch.

import t from 'tap'
import { encodeBlock } from '../../lib/archive/tar/blocks.js'
import { encodeLocator } from '../../lib/archive/tar/index-format.js'
import { listTreePaths } from '../support/backups.js'
import { createSeededBytes } from '../support/common.js'
import {
  extractToTempDirectory,
  createHeader,
  buildIndexedTar,
  listArchivePaths,
  createOneShotStream,
  encryptWithTestKey,
} from './support.js'

const ITEMS = [
  { name: 'large', body: createSeededBytes(70_000) },
  { name: 'listed', body: 'contents' },
  { name: 'link', type: 'symlink', target: 'large' },
  { name: 'last', body: 'end' },
]
const TAR = await buildIndexedTar(ITEMS)

/** Returns the tar with one header block rewritten and the index unchanged. */
function rewriteHeader(name, changes, flag) {
  const item = ITEMS.find((candidate) => candidate.name === name)
  const header = createHeader({ ...item, ...changes })
  const tar = Buffer.from(TAR)
  encodeBlock(flag ?? (item.target ? '2' : '0'), header.name, header).copy(tar, tar.indexOf(`${name}\0\0\0`))
  return tar
}

const READ_MODES = {
  'from a file': (container) => [container],
  'from a pipe': (container) => [createOneShotStream(container)],
  'in a salvage': (container) => [container, { salvage: true }],
  'with a selection': (container) => [container, { exclude: ['large'] }],
}

for (const [mode, getArguments] of Object.entries(READ_MODES)) {
  t.test(`a header that differs from the index causes a warning, ${mode}`, async (t) => {
    const extract = async (tar) => extractToTempDirectory(t, ...getArguments(await encryptWithTestKey(tar)))
    t.same((await extract(TAR)).warnings, [])
    for (const name of ['listed', 'last']) {
      const { directory, warnings, errors } = await extract(rewriteHeader(name, { name: 'other' }))
      t.match(warnings.at(-1), `it lists "${name}" where the tar holds "other"`)
      t.same(
        [errors, listTreePaths(directory).includes('other'), listTreePaths(directory).includes(name)],
        [[], true, false],
      )
    }
    for (const changes of [{ mode: 0o4777 }, { mtime: 5 }, { uid: 7 }, { gid: 7 }, { user: 'eve' }, { size: 3 }]) {
      t.match((await extract(rewriteHeader('listed', changes))).warnings.join(), /gives "listed" another/)
    }
    t.match((await extract(rewriteHeader('link', { target: '/etc' }))).warnings.at(-1), /gives "link" another/)
    t.match((await extract(rewriteHeader('link', { target: '' }, '5'))).warnings.at(-1), /gives "link" another/)
  })
}

t.test('an entry without a row, or a row without an entry, causes a warning', async (t) => {
  const endBlocks = TAR.length - 3 * 512
  const lastPage = /index-1\.(\d+)\.(\d+)/
    .exec(TAR.toString('latin1', TAR.length - 512))
    .slice(1)
    .map(Number)
  const sealWithLocator = (...parts) => {
    const tar = Buffer.concat([...parts, Buffer.alloc(1024)])
    return encryptWithTestKey(Buffer.concat([tar, encodeLocator(lastPage, tar.length, false)]))
  }
  const added = await sealWithLocator(TAR.subarray(0, endBlocks), encodeBlock('0', 'unlisted', {}))
  t.same(await listArchivePaths(added), ['large', 'listed', 'link', 'last'])
  t.match((await extractToTempDirectory(t, added)).warnings, [/it lists nothing where the tar holds "unlisted"/])
  const removed = await sealWithLocator(TAR.subarray(0, endBlocks - 1024))
  t.match((await extractToTempDirectory(t, removed)).warnings, [/it lists "last" where the tar holds nothing/])
})

t.test('a valid index causes no warning from a pipe, where each page follows its entries', async (t) => {
  const items = Array.from({ length: 2500 }, (_, index) => ({ name: createSeededBytes(200, index).toString('hex') }))
  const container = await encryptWithTestKey(await buildIndexedTar(items))
  t.equal((await listArchivePaths(createOneShotStream(container), { onWarning: t.fail })).length, 2500)
})

t.test('an unreadable page causes a warning, because it may have recorded incomplete files', async (t) => {
  const tar = Buffer.from(TAR)
  tar.write('AAAA', tar.indexOf('chunkcrypt-index-1 ') + 19)
  const { warnings, entries } = await extractToTempDirectory(t, await encryptWithTestKey(tar))
  t.match([entries, warnings], [4, { length: 1, 0: /is damaged or out of date/ }])
})
