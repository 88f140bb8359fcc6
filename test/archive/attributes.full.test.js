// ACLs, extended attributes, holes, named pipes and devices, against GNU tar and bsdtar in both directions. The trees are
// created and compared with system tools, so that the expected values are independent of this library.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { MiB, createTempDirectory } from '../support/common.js'
import { env, inspectTree, IS_ROOT, runShell, writeAttributeTree } from './attribute-tree.js'
import { extractToTempDirectory, createOneShotStream, encryptWithTestKey, packToBuffer } from './support.js'

t.setTimeout(600_000)

const source = createTempDirectory(t)
writeAttributeTree(source)
const original = inspectTree(source)

t.test('the source tree has sparse files, ACLs and extended attributes', async (t) => {
  t.equal(original.sparse.length, 4)
  t.match(original, { acls: /default:group:1:rwx/, xattrs: IS_ROOT ? /security.capability/ : /user.binary/ })
})

const GNU = "tar --acls --xattrs --xattrs-include='*'"
const WRITERS = [
  `${GNU} -S`,
  `${GNU} -S --sparse-version=0.1 -z`,
  "tar --xattrs --xattrs-include='*' -S",
  'bsdtar --format=pax',
]

for (const writer of WRITERS) {
  t.test(`extract restores the output of "${writer}"`, async (t) => {
    const container = await encryptWithTestKey(runShell(`${writer} -cf - t`, source))
    const { directory, errors, warnings } = await extractToTempDirectory(t, container, { sameOwner: IS_ROOT })
    t.strictSame([errors, warnings, inspectTree(directory)], [[], [], original])
    const restricted = await extractToTempDirectory(t, container, { xattrs: false })
    const modes = ['shared', 'denied', 'masked'].map(
      (name) => fs.statSync(join(restricted.directory, 't', name)).mode & 0o777,
    )
    t.same(modes, [0o600, 0o600, 0o640], 'without their ACLs, they grant no more')
  })
}

for (const compress of [false, true]) {
  const archive = await packToBuffer(join(source, 't'), { compress })

  for (const reader of [GNU, 'bsdtar --acls --xattrs']) {
    t.test(`"${reader}" restores the output of packFolders (compress: ${compress})`, async (t) => {
      const cwd = createTempDirectory(t)
      const command = `${reader} -xp${compress ? 'z' : ''}f -`
      const { code, stderr } = await startProcess('bash', ['-c', command], {
        cwd,
        input: archive,
        env: { LC_ALL: env.LC_ALL },
      }).done
      t.strictSame([code, stderr, inspectTree(cwd)], [0, '', original])
    })
  }

  t.test(`attributes round-trip in a full scan, by the index and from a pipe (compress: ${compress})`, async (t) => {
    t.ok(archive.length < MiB, 'the holes are not stored')
    const container = await encryptWithTestKey(archive)
    for (const [input, paths] of [[container], [container, ['t']], [createOneShotStream(container)]]) {
      const { directory, errors, warnings } = await extractToTempDirectory(t, input, { sameOwner: IS_ROOT, paths })
      t.strictSame([errors, warnings, inspectTree(directory)], [[], [], original])
    }
  })
}

t.test('tar without --acls grants no more permissions than the original ACL', async (t) => {
  const cwd = createTempDirectory(t)
  await startProcess('tar', ['-xpf', '-'], { cwd, input: await packToBuffer(join(source, 't')) }).done
  t.equal(fs.statSync(join(cwd, 't/shared')).mode & 0o777, 0o600)
})
