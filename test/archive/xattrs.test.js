// Restoring extended attributes, ACLs, named pipes and devices. attributes.full.test.js compares with other tars.

import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import * as fc from 'fast-check'
import t from 'tap'
import { ACCESS_ACL, encodeAcl, formatAcl, DEFAULT_ACL, computeModeWithoutAcl } from '../../lib/archive/acl.js'
import { extractArchive } from '../../lib/archive/index.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { listTreePaths, writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createSeededBytes, createTempDirectory } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'
import { extractToTempDirectory, buildIndexedTar, key, encryptWithTestKey, runUnprivileged } from './support.js'

t.setTimeout(600_000)
const native = loadNativeFiles()
const IS_ROOT = process.getuid() === 0
const createAccounts = (...pairs) => ({ ids: new Map(pairs), names: new Map(pairs.map(([name, id]) => [id, name])) })
const NO_OWNERS = { users: createAccounts(), groups: createAccounts() }

/** The file's group has no rights. As in GNU tar's headers, the modes below show the mask. */
const SHARED = 'user::rw-,user:4001:rw-,group::---,mask::rw-,other::---'
const SHARED_DIRECTORY = 'user::rwx,user:4001:rwx,group::---,mask::rwx,other::---'
/** The capability to bind low ports. */
const CAPABILITY = Buffer.from('0100000200040000000000000000000000000000', 'hex').toString('latin1')

const buildArchive = async (items) => encryptWithTestKey(await buildIndexedTar(items))
const getMode = (...path) => fs.lstatSync(join(...path)).mode & 0o7777
const readXattrs = (...path) =>
  Object.fromEntries(
    native
      .readXattrs(join(...path))
      .filter(([name]) => name !== 'security.selinux')
      .map(([name, value]) => [name, name.includes('acl') ? formatAcl(value, NO_OWNERS) : value.toString('latin1')]),
  )

const ITEMS = [
  {
    name: 'd',
    type: 'folder',
    mode: 0o770,
    acl: SHARED_DIRECTORY,
    defaultAcl: SHARED,
    xattrs: [['user.on', 'directory']],
  },
  { name: 'd/large', mode: 0o660, acl: SHARED, body: createSeededBytes(300_000) },
  { name: 'd/plain', mode: 0o640 },
  { name: 'd/read-only', mode: 0o444, xattrs: [['user.a=b%\xe9', '\0\n\xff']] },
  { name: 'd/shared', mode: 0o660, acl: SHARED },
]
const archive = await buildArchive(ITEMS)

t.test('a mode without its ACL grants no more permissions than the ACL', async (t) => {
  const permissions = fc.nat(7)
  const formatPermissions = (bits) => [...'rwx'].map((letter, index) => (bits & (4 >> index) ? letter : '-')).join('')
  const acls = fc.record({
    group: permissions,
    mask: permissions,
    other: permissions,
    user: permissions,
    team: permissions,
  })
  const principals = fc.record({ isNamed: fc.boolean(), inGroup: fc.boolean(), inTeam: fc.boolean() })
  const property = fc.property(acls, principals, ({ group, mask, other, user, team }, { isNamed, inGroup, inTeam }) => {
    const text = `u::rw-,u:1:${formatPermissions(user)},g::${formatPermissions(group)},g:2:${formatPermissions(team)},m::${formatPermissions(mask)},o::${formatPermissions(other)}`
    const groupPermissions = ((inGroup ? group : 0) | (inTeam ? team : 0)) & mask
    const before = isNamed ? user & mask : inGroup || inTeam ? groupPermissions : other
    const mode = computeModeWithoutAcl(0o600 | (mask << 3) | other, text)
    const after = (inGroup ? mode >> 3 : mode) & 7
    return (after & ~before) === 0 && mode >> 6 === 6
  })
  await t.resolves(fc.assert(property, getFuzzSettings(500)))
  t.equal(
    computeModeWithoutAcl(0o664, 'user::rw-\nuser:ann:rw-\t#effective:rw-\ngroup::r--\nmask::rw-\nother::r--\n'),
    0o644,
  )
  t.equal(computeModeWithoutAcl(0o664, 'nonsense'), 0o600)
  t.equal(computeModeWithoutAcl(0o755, 'group:everyone:d::deny:12'), 0o755, 'as macOS protects a home directory')
  t.equal(computeModeWithoutAcl(0o755, 'user:ann:r-------------:-------:deny:501'), 0o700)
})

t.test('an ACL resolves accounts by name, and never to another account with the same ID', async (t) => {
  const owners = { users: createAccounts(['ann', 500], ['bob', 1001]), groups: createAccounts() }
  const resolveAclEntry = (aclEntry) =>
    formatAcl(encodeAcl(`o::---,${aclEntry},u::rw-,m::r--,g::---`, owners), NO_OWNERS).split(',')[1]
  t.equal(resolveAclEntry('user:ann:r--:1001'), 'user:500:r--')
  t.equal(resolveAclEntry('user:eve:r--:1002'), 'user:1002:r--')
  for (const aclEntry of ['user:eve:r--:1001', 'user:eve:r--', 'user:4294967295:r--']) {
    t.throws(() => resolveAclEntry(aclEntry), /unknown user or group/)
  }
})

t.test('with --no-xattrs, or without native calls, modes are restricted', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('key'), key.export())
  fs.writeFileSync(path('a.ccr'), archive)
  const extract = (args, env) => run(['extract', 'a.ccr', '-k', 'key', ...args], { env })
  t.match(await extract(['-C', '1', '--no-xattrs']), { code: 0, stderr: /^$/ })
  const singleWarning = /^[^\n]*are not restored, because CHUNKCRYPT_NATIVE=0[^\n]*\n$/
  t.match(await extract(['-C', '2'], { CHUNKCRYPT_NATIVE: '0' }), { code: 0, stderr: singleWarning })
  for (const directory of ['1', '2']) {
    t.same(
      ITEMS.map(({ name }) => getMode(path(directory), name)),
      [0o700, 0o600, 0o640, 0o444, 0o600],
    )
    if (native) t.same(Object.assign({}, ...ITEMS.map(({ name }) => readXattrs(path(directory), name))), {})
  }
})

if (native) {
  const getExpectedAttributes = ({ acl, defaultAcl, xattrs = [], mode }) => [
    mode,
    {
      ...(acl && { [ACCESS_ACL]: acl }),
      ...(defaultAcl && { [DEFAULT_ACL]: defaultAcl }),
      ...Object.fromEntries(xattrs),
    },
  ]
  const readActualAttributes = (directory, items) =>
    items.map(({ name }) => [getMode(directory, name), readXattrs(directory, name)])

  t.test('an unprivileged user restores attributes, also when overwriting', async (t) => {
    const directory = createTempDirectory(t)
    for (const overwrite of [false, true]) {
      await runUnprivileged(directory, () => extractArchive(archive, directory, { key, overwrite, onWarning: t.fail }))
      t.strictSame(readActualAttributes(directory, ITEMS), ITEMS.map(getExpectedAttributes))
    }
  })

  t.test(
    'an unprivileged user overwrites from a stream, where the default ACL has no execute permission',
    async (t) => {
      const directory = createTempDirectory(t)
      // Without random access to the index, each replacement waits in a temporary directory, which inherits that ACL.
      for (const overwrite of [false, true]) {
        const source = Readable.from([archive])
        await runUnprivileged(directory, () => extractArchive(source, directory, { key, overwrite, onWarning: t.fail }))
        t.strictSame(readActualAttributes(directory, ITEMS), ITEMS.map(getExpectedAttributes))
      }
    },
  )

  t.test('the ancestors of a selected file get their attributes, which the index does not store', async (t) => {
    const { directory, warnings } = await extractToTempDirectory(t, archive, { paths: ['d/plain'] })
    const items = [ITEMS[0], ITEMS[2]]
    t.strictSame([warnings, readActualAttributes(directory, items)], [[], items.map(getExpectedAttributes)])
  })

  t.test('nothing inherits an ACL from the directory that it is restored into', async (t) => {
    const items = [
      { name: 'top', mode: 0o640 },
      { name: 'd', type: 'folder', mode: 0o750 },
      { name: 'd/a', mode: 0o660 },
      { name: 'd/b', mode: 0o660 },
      { name: 'd/pipe', type: 'fifo', mode: 0o660 },
    ]
    for (const xattrs of [true, false]) {
      const directory = createTempDirectory(t)
      native.setXattr(directory, DEFAULT_ACL, encodeAcl(SHARED_DIRECTORY, NO_OWNERS))
      await extractArchive(await buildArchive(items), directory, { key, xattrs })
      t.strictSame(readActualAttributes(directory, items), items.map(getExpectedAttributes))
      t.same(readXattrs(directory), { [DEFAULT_ACL]: SHARED_DIRECTORY })
    }
  })

  t.test('with overwrite, an existing file or directory loses the ACLs that the archive lacks', async (t) => {
    const items = [
      { name: 'd', type: 'folder', mode: 0o750 },
      { name: 'd/a', mode: 0o640 },
    ]
    for (const xattrs of [true, false]) {
      const directory = createTempDirectory(t)
      writeFileTree(directory, { 'd/a': 'old' })
      for (const [name, attribute] of [
        ['d', ACCESS_ACL],
        ['d', DEFAULT_ACL],
        ['d/a', ACCESS_ACL],
      ])
        native.setXattr(join(directory, name), attribute, encodeAcl(SHARED_DIRECTORY, NO_OWNERS))
      await extractArchive(await buildArchive(items), directory, { key, overwrite: true, xattrs })
      t.strictSame(readActualAttributes(directory, items), items.map(getExpectedAttributes))
    }
  })

  t.test('without native calls, neither an ACL of the source nor one of the destination widens access', async (t) => {
    const { run, path, directory } = createWorkspace(t)
    const runPortably = (...args) => run([...args, '-k', 'key'], { env: { CHUNKCRYPT_NATIVE: '0' } })
    writeFileTree(directory, { 'd/shared': '', 'd/plain': '', 'inheriting/': '' })
    fs.chmodSync(path('d'), 0o750)
    fs.chmodSync(path('d/plain'), 0o640)
    native.setXattr(path('d/shared'), ACCESS_ACL, encodeAcl(SHARED, NO_OWNERS))
    native.setXattr(path('inheriting'), DEFAULT_ACL, encodeAcl(SHARED_DIRECTORY, NO_OWNERS))
    t.match(await runPortably('encrypt', 'd'), { code: 0 })
    const results = await Promise.all(
      ['out', 'inheriting'].map((name) => runPortably('extract', 'd.tar.ccr', '-C', name)),
    )
    t.match(results, [
      { code: 0, stderr: /^$/ },
      { code: 0, stderr: /an ACL of the destination may apply/ },
    ])
    const getModes = (root) => ['d', 'd/plain', 'd/shared'].map((name) => getMode(path(root), name))
    t.same(
      [getModes('out'), getModes('inheriting')],
      [
        [0o750, 0o640, 0o600],
        [0o700, 0o600, 0o600],
      ],
    )
  })

  t.test('unsettable attributes cause one warning per cause, and the mode is restricted', async (t) => {
    const unknown = SHARED.replace('4001', 'no-such-user')
    const { directory, errors, warnings } = await extractToTempDirectory(
      t,
      await buildArchive([
        ...['a', 'b'].map((name) => ({ name, mode: 0o660, acl: unknown, xattrs: [['com.apple.quarantine', '1']] })),
        { name: 'c', mode: 0o664, acl: 'user::rw-,user:4001:rw-,group::---', xattrs: [['user.kept', 'yes']] },
      ]),
    )
    t.match(warnings, { length: 3, 0: /does not support/, 1: /unknown user or group/, 2: /invalid/ })
    t.same([errors, ...['a', 'b', 'c'].map((name) => getMode(directory, name))], [[], 0o600, 0o600, 0o604])
    t.same(readXattrs(directory, 'c'), { 'user.kept': 'yes' })
  })

  t.test('capabilities, trusted attributes and devices need sameOwner, and named pipes do not', async (t) => {
    const owner = { uid: 4001, gid: 4002 }
    const xattrs = [
      ['security.capability', CAPABILITY],
      ['trusted.note', 'x'],
    ]
    const items = [
      { name: 'tool', mode: 0o755, body: 'x', xattrs, ...owner },
      { name: 'link', type: 'symlink', target: 'tool', mode: 0o777, xattrs: [['trusted.note', 'y']], ...owner },
      { name: 'pipe', type: 'fifo', mode: 0o662, ...owner },
      { name: 'pipe-too', type: 'hardlink', target: 'pipe', mode: 0o662, ...owner },
      { name: 'device', type: 'device', mode: 0o640, device: { kind: 'block', major: 240, minor: 300 }, ...owner },
    ]
    const special = await buildArchive(items)
    const plain = await extractToTempDirectory(t, special)
    t.match(plain.warnings, {
      length: 3,
      0: /^The owner or set-id bits/,
      1: /need --same-owner\.$/,
      2: /"device" is a device.*--same-owner/,
    })
    t.same(
      [plain.errors, listTreePaths(plain.directory), readXattrs(plain.directory, 'tool')],
      [[], ['link', 'pipe', 'pipe-too', 'tool'], {}],
    )
    t.match(fs.statSync(join(plain.directory, 'pipe')), { mode: 0o010662, mtimeMs: 1e12, nlink: 2 })

    const directory = createTempDirectory(t)
    const failed = []
    const options = { key, sameOwner: true, onError: (_, path) => failed.push(path) }
    await runUnprivileged(directory, () => extractArchive(special, directory, options))
    t.same([failed, readXattrs(directory, 'tool')], [['tool', 'link', 'pipe', 'device'], {}])
    if (!IS_ROOT) return
    const asRoot = await extractToTempDirectory(t, special, { sameOwner: true })
    t.strictSame(
      [asRoot.errors, asRoot.warnings, readActualAttributes(asRoot.directory, items)],
      [[], [], items.map(getExpectedAttributes)],
    )
    t.match(fs.statSync(join(asRoot.directory, 'device')), { mode: 0o060640, rdev: 0x10f02c, uid: 4001 })
  })
}
