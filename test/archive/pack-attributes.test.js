// What the writer stores of extended attributes, ACLs and holes. other-tars.full.test.js compares it with other tars.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { ACCESS_ACL, encodeAcl, DEFAULT_ACL } from '../../lib/archive/acl.js'
import { listArchive } from '../../lib/archive/index.js'
import { readOwners } from '../../lib/archive/owners.js'
import { inspect, parseKey } from '../../lib/index.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import {
  computeSha256,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
} from '../support/common.js'
import { readFixture, getFixturePath } from '../support/fixtures.js'
import {
  collect,
  extractToBuffer,
  extractToTempDirectory,
  key,
  generateFiles,
  createOneShotStream,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'

const native = loadNativeFiles()
const ACL = 'user::rw-,user:4242:rw-,group::---,mask::rw-,other::---'

t.test('without native calls, one warning reports that attributes are not stored', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('d'), { a: 'a', b: 'b' })
  const encrypt = (...flags) => run(['encrypt', 'd', '-f', '-k', 'key', ...flags], { env: { CHUNKCRYPT_NATIVE: '0' } })
  const warning = process.platform === 'linux' ? /^[^\n]*ACLs are not stored, because [^\n]*--no-xattrs\.\n$/ : /^$/
  t.match(await encrypt(), { code: 0, stderr: warning })
  t.match(await encrypt('--no-xattrs'), { code: 0, stderr: /^$/ })
})

for (const name of ['attributes.tar.ccr', 'attributes.tar.gz.ccr']) {
  t.test(`the fixture ${name} has its attributes, holes, special files and problems`, async (t) => {
    const options = { key: parseKey(String(readFixture('archives/key'))) }
    const expected = JSON.parse(readFixture('archives/attributes.json'))
    // With the first chunk damaged, only the index can supply the listing.
    for (const source of [
      readFixture(`archives/${name}`),
      createOneShotStream(readFixture(`archives/${name}`)),
      flipBit(readFixture(`archives/${name}`), 2000),
    ]) {
      const warnings = []
      const entries = await collect(listArchive(source, { ...options, onWarning: (message) => warnings.push(message) }))
      t.same(
        entries.map(({ path, type, size, device }) => [path, type, size, device ?? null]),
        expected.entries,
      )
      t.match(warnings, { length: 2, 0: /"tree\/unreadable" is missing/, 1: /"tree\/z-shrunk" is incomplete/ })
    }
    const { directory, errors } = await extractToTempDirectory(t, readFixture(`archives/${name}`), options)
    const resolvePath = (file) => join(directory, 'tree', file)
    t.same(
      errors.map(({ code }) => code),
      ['INCOMPLETE', 'INCOMPLETE'],
    )
    for (const [file, expectedDigest] of Object.entries(expected.digests))
      t.equal(computeSha256(fs.readFileSync(resolvePath(file))), expectedDigest)
    if (!native) return t.equal(fs.statSync(resolvePath('shared')).mode & 0o777, 0o600)
    t.same(native.readXattrs(resolvePath('tagged')), [['user.a=b%', Buffer.from([0, 255, 10])]])
    t.same(native.getXattr(resolvePath('shared'), ACCESS_ACL), encodeAcl(ACL, readOwners()))
    t.ok(fs.statSync(resolvePath('pipe')).isFIFO() && fs.statSync(resolvePath('sparse')).blocks * 512 < MiB)
  })
}

t.test('the fixture dated.tar.ccr has its creation time, directory ACLs and a capability', async (t) => {
  const options = { key: parseKey(fs.readFileSync(getFixturePath('archives/key'), 'utf8')) }
  const { metadata } = await inspect(getFixturePath('archives/dated.tar.ccr'), options)
  t.equal(new Date(metadata.modified).toISOString(), '2026-12-31T11:02:20.443Z')
  const sameOwner = process.getuid() === 0
  const { directory, errors } = await extractToTempDirectory(t, getFixturePath('archives/dated.tar.ccr'), {
    ...options,
    sameOwner,
  })
  const resolvePath = (file) => join(directory, 'tree', file)
  t.same([errors, fs.statSync(resolvePath('team')).mode & 0o777], [[], native ? 0o770 : 0o700])
  if (!native) return
  const acl = encodeAcl('user::rwx,group::---,group:4002:rwx,mask::rwx,other::---', readOwners())
  for (const name of [ACCESS_ACL, DEFAULT_ACL]) t.same(native.getXattr(resolvePath('team'), name), acl)
  const capability = native.getXattr(resolvePath('tool'), 'security.capability')?.toString('hex')
  t.equal(capability, sameOwner ? '0000000200040000000000000000000000000000' : undefined)
})

if (native) {
  t.test("a header's mode grants no more than the ACL did, whether or not the ACL is stored", async (t) => {
    const root = join(createTempDirectory(t), 'd')
    writeFileTree(root, { ...generateFiles(110, String), shared: 'a' })
    native.setXattr(join(root, 'shared'), ACCESS_ACL, encodeAcl(ACL, readOwners()))
    native.setXattr(join(root, 'shared'), 'user.note', Buffer.from('hello'))
    for (const xattrs of [true, false]) {
      const tar = await packToBuffer(root, { xattrs, onWarning: t.fail })
      t.match(await collect(listArchive(await encryptWithTestKey(tar), { key, paths: ['d/shared'] })), [
        { mode: 0o600 },
      ])
      t.same(
        [tar.includes(`SCHILY.acl.access=${ACL}\n`), tar.includes('SCHILY.xattr.user.note=hello\n')],
        [xattrs, xattrs],
      )
    }
  })

  t.test('a symlink input stores the attributes of its target directory', async (t) => {
    const root = createTempDirectory(t)
    writeFileTree(root, { 'real/a': 'a' })
    fs.symlinkSync('real', join(root, 'link'))
    native.setXattr(join(root, 'real'), 'user.note', Buffer.from('directory'))
    t.ok((await packToBuffer(join(root, 'link'))).includes('SCHILY.xattr.user.note=directory\n'))
  })

  t.test('holes at any offset are not stored', async (t) => {
    const root = join(createTempDirectory(t), 'd')
    const layouts = {
      all: [],
      both: [MiB],
      end: [0],
      small: [40_960],
      start: [4 * MiB - 5000],
      three: [0, MiB, 2 * MiB],
    }
    writeFileTree(root, { first: createSeededBytes(70_000) })
    for (const [name, positions] of Object.entries(layouts)) {
      const fd = fs.openSync(join(root, name), 'w')
      for (const position of positions) fs.writeSync(fd, createSeededBytes(5000, position), 0, 5000, position)
      fs.ftruncateSync(fd, name === 'small' ? 100_001 : 4 * MiB)
      fs.closeSync(fd)
    }
    for (const compress of [false, { level: 1 }]) {
      const tar = await packToBuffer(root, { compress })
      t.ok(tar.length < 160_000, `${tar.length} bytes`)
      const container = await encryptWithTestKey(tar)
      for (const name of Object.keys(layouts)) {
        const contents = await extractToBuffer(container, { paths: [`d/${name}`], onWarning: t.fail })
        assertSameBytes(t, contents, fs.readFileSync(join(root, name)), name)
      }
    }
  })
}
