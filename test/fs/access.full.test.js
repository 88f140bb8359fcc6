// No restore widens access. These tests need setfacl and getfacl, and membership of a second group.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { createVault, encrypt, fileMetadata, generateKey, rekey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createWorkspace } from '../support/cli.js'

t.setTimeout(600_000)
const OTHER_GID = process.geteuid() === 0 ? 4001 : process.getgroups().find((gid) => gid !== process.getegid())
const HAS_NATIVE_CALLS = (await import('../../lib/native/files.js')).loadNativeFiles() !== undefined

const getMode = (path) => fs.statSync(path).mode & 0o777
const setAcl = (path, entries) => execFileSync('setfacl', ['-m', entries, path])
const getAcl = (path) => String(execFileSync('getfacl', ['-cnp', path]))

function createFile(path, mode, content = 'secret') {
  fs.writeFileSync(path, content)
  fs.chmodSync(path, mode)
}

/** Encrypts a file of `mode`, and decrypts it to out/a. `prepare` runs before both. */
async function restoreFile(t, env, mode, prepare) {
  const { path, run } = createWorkspace(t)
  createFile(path('a'), mode)
  fs.mkdirSync(path('out'))
  prepare?.(path)
  t.match(await run(['encrypt', '-k', 'key', 'a'], { env }), { code: 0 })
  t.match(await run(['decrypt', '-k', 'key', '-f', '-o', 'out/a', 'a.ccr'], { env }), { code: 0 })
  return path('out/a')
}

for (const isNative of HAS_NATIVE_CALLS ? [true, false] : [false]) {
  const env = isNative ? {} : { CHUNKCRYPT_NATIVE: '0' }
  const title = isNative ? 'with native calls' : 'without native calls'

  t.test(`${title}, a mode that is the whole access rule is restored`, async (t) => {
    for (const mode of [0o640, 0o775]) t.equal(getMode(await restoreFile(t, env, mode)), mode)
  })

  t.test(`${title}, the mask of an ACL is not granted to the group, and a denial is not lifted`, async (t) => {
    for (const [mode, entries, expected] of [
      [0o600, 'u:4001:rw', 0o600],
      [0o640, 'g:4001:rw', isNative ? 0o640 : 0o600],
      [0o644, 'u:4001:-', 0o600],
      [0o644, 'g:4001:-', isNative ? 0o640 : 0o600],
    ]) {
      const restored = await restoreFile(t, env, mode, (path) => setAcl(path('a'), entries))
      t.equal(getMode(restored), expected, entries)
    }
  })

  t.test(`${title}, a default ACL or the ACL of a replaced file grants nothing`, async (t) => {
    const restored = await restoreFile(t, env, 0o640, (path) => {
      setAcl(path('out'), 'd:u:4001:rwx')
      createFile(path('out/a'), 0o666)
    })
    t.equal(getMode(restored), isNative ? 0o640 : 0o600)
    t.match(getAcl(restored), isNative ? /^user::rw-\ngroup::r--\nother::---\n/ : /mask::---/)
  })
}

if (OTHER_GID !== undefined) {
  t.test("one group's permissions are not granted to another", async (t) => {
    const setGroup = (path) => fs.chownSync(path, -1, OTHER_GID)
    const cases = {
      'the source has another group': (path) => setGroup(path('a')),
      'the directory is setgid': (path) => (setGroup(path('out')), fs.chmodSync(path('out'), 0o2775)),
      'the replaced file has another group': (path) => (createFile(path('out/a'), 0o600), setGroup(path('out/a'))),
    }
    for (const [label, prepare] of Object.entries(cases))
      t.equal(getMode(await restoreFile(t, {}, 0o664, prepare)), 0o644, label)
  })
}

t.test('concurrent calls of fileMetadata each get the mode of their own file', async (t) => {
  const { path } = createWorkspace(t)
  const paths = ['plain', 'new\nline', '-acl', 'last'].map(path)
  for (const file of paths) createFile(file, 0o640)
  setAcl(paths[2], 'g::-,u:4001:r')
  fs.symlinkSync(paths[2], path('link'))
  const results = await Promise.all([...paths, path('link')].map((file) => fileMetadata(file, fs.statSync(file))))
  t.same(
    results.map(({ mode }) => mode),
    [0o640, 0o640, 0o600, 0o640, 0o600],
  )
})

t.test('a rekey that copies a container does not grant its ACL mask to the group', async (t) => {
  const { directory, key, path } = createWorkspace(t)
  const manyKeys = Array.from({ length: 12 }, () => generateKey())
  const rekeyVault = () => createVault({ store: fileStore(directory), key: manyKeys, oldKeys: key }).rekey()
  for (const change of [() => rekey(path('a.ccr'), { key, add: manyKeys }), rekeyVault]) {
    fs.rmSync(path('a.ccr'), { force: true })
    createFile(path('a.ccr'), 0o600, await encrypt('secret', { key }))
    setAcl(path('a.ccr'), 'u:4001:r')
    const [acl, { ino }] = [getAcl(path('a.ccr')), fs.statSync(path('a.ccr'))]
    await change()
    t.not(fs.statSync(path('a.ccr')).ino, ino, 'it was copied')
    t.equal(getAcl(path('a.ccr')), HAS_NATIVE_CALLS ? acl : 'user::rw-\ngroup::---\nother::---\n\n')
  }
})
