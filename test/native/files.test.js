import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { splitDeviceNumber, loadNativeFiles, getNativeFilesUnavailableReason } from '../../lib/native/files.js'
import { MiB, createSeededBytes, createTempDirectory } from '../support/common.js'

const native = loadNativeFiles()

t.test('native calls load on Linux x64 and arm64, and otherwise report why they are unavailable', async (t) => {
  const isExpected =
    process.platform === 'linux' && ['x64', 'arm64'].includes(process.arch) && process.env.CHUNKCRYPT_NATIVE !== '0'
  t.same(
    [native !== undefined, typeof getNativeFilesUnavailableReason()],
    [isExpected, isExpected ? 'undefined' : 'string'],
  )
})

if (native) {
  t.test('extended attributes are set, read and removed, by path and by descriptor', async (t) => {
    const path = join(createTempDirectory(t), 'é')
    const fd = fs.openSync(path, 'w')
    t.teardown(() => fs.closeSync(fd))
    t.same(native.readXattrs(fd), [])
    const attributes = [
      ['user.binary', createSeededBytes(1000)],
      ['user.caf\xe9', Buffer.from('a\0b')],
      ['user.empty', Buffer.alloc(0)],
    ]
    for (const [index, file] of [fd, path, Buffer.from(path)].entries()) native.setXattr(file, ...attributes[index])
    for (const file of [fd, path]) t.strictSame(native.readXattrs(file), attributes)
    native.removeXattr(fd, 'user.empty')
    native.removeXattr(path, 'user.empty')
    t.equal(native.getXattr(path, 'user.empty'), undefined)

    fs.symlinkSync(path, `${path}.link`)
    t.equal(native.getXattr(`${path}.link`, 'user.binary'), undefined, 'a link is not followed')
    t.throws(() => native.readXattrs(`${path}.gone`), { code: 'ENOENT', syscall: 'listxattr' })
    t.throws(() => native.setXattr(fd, 'user.a\0b', Buffer.alloc(1)), { code: 'EINVAL' })
  })

  t.test('findDataExtents returns the extents between holes, including past 4 GiB', async (t) => {
    const fd = fs.openSync(join(createTempDirectory(t), 'sparse'), 'w')
    t.teardown(() => fs.closeSync(fd))
    fs.ftruncateSync(fd, 5000 * MiB)
    t.same(native.findDataExtents(fd, 5000 * MiB), [])
    for (const position of [MiB, 4500 * MiB]) fs.writeSync(fd, createSeededBytes(65_536), 0, 65_536, position)
    t.same(native.findDataExtents(fd, 5000 * MiB), [MiB, 65_536, 4500 * MiB, 65_536])
    t.same(native.findDataExtents(fd, MiB + 10), [MiB, 10])
  })

  t.test('makeNode creates named pipes, and devices when run as root', async (t) => {
    const directory = createTempDirectory(t)
    native.makeNode(join(directory, 'pipe'), 'fifo', 0o600)
    t.equal(fs.statSync(join(directory, 'pipe')).mode, 0o010600)
    t.throws(() => native.makeNode(join(directory, 'pipe'), 'fifo', 0o600), { code: 'EEXIST' })
    t.throws(() => native.makeNode(join(directory, 'huge'), 'block', 0o600, 4096, 0), { code: 'EINVAL' })
    // Linux keeps this major number for local experiments.
    const makeDevice = () => native.makeNode(join(directory, 'device'), 'character', 0o600, 240, 70_000)
    if (process.getuid() !== 0) return t.throws(makeDevice, { code: 'EPERM' })
    makeDevice()
    t.same(splitDeviceNumber(fs.statSync(join(directory, 'device')).rdev), { major: 240, minor: 70_000 })
  })
}
