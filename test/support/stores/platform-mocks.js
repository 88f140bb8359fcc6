// Patches node:fs to emulate the file system behaviours of other platforms that the file store must handle.

import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join, relative, sep } from 'node:path'

function patchMethod(t, owner, name, wrap) {
  const original = owner[name]
  owner[name] = wrap(original)
  syncBuiltinESMExports()
  t.teardown(() => ((owner[name] = original), syncBuiltinESMExports()))
}

export function mockPlatform(t, value) {
  const original = Object.getOwnPropertyDescriptor(process, 'platform')
  Object.defineProperty(process, 'platform', { value })
  t.teardown(() => Object.defineProperty(process, 'platform', original))
}

/** Makes paths under `root` case-insensitive. On Linux, `realpath` then returns the case of its argument. */
export function mockCaseInsensitiveFs(t, root) {
  const { readdirSync, statSync } = fs
  function resolveStoredCase(argument) {
    const path = Buffer.isBuffer(argument) ? String(argument) : argument
    if (typeof path !== 'string' || !path.startsWith(root + sep)) return argument
    return relative(root, path)
      .split(sep)
      .reduce((directory, name) => {
        const names = statSync(directory, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(directory) : []
        return join(directory, names.find((entry) => entry.toLowerCase() === name.toLowerCase()) ?? name)
      }, root)
  }
  const wrapCaseInsensitive =
    (original) =>
    (...args) =>
      original(...args.map(resolveStoredCase))
  const names = 'open stat lstat mkdir rmdir readdir opendir rename unlink rm writeFile copyFile'.split(' ')
  for (const name of names) patchMethod(t, fs.promises, name, wrapCaseInsensitive)
  // Synchronous, because a real file system looks up the name and links it atomically.
  patchMethod(t, fs.promises, 'link', () => wrapCaseInsensitive(async (from, to) => fs.linkSync(from, to)))
  patchMethod(t, fs.realpathSync, 'native', (original) => (path, options) => {
    const resolved = original(resolveStoredCase(path), options)
    return process.platform === 'linux' && String(resolved).toLowerCase() === path.toLowerCase() ? path : resolved
  })
  patchMethod(t, fs.promises, 'realpath', () => async (path) => fs.realpathSync.native(path))
  const syncNames = 'openSync statSync lstatSync mkdirSync readdirSync renameSync'.split(' ')
  for (const name of ['open', ...syncNames]) patchMethod(t, fs, name, wrapCaseInsensitive)
}

/** As on a case-insensitive FUSE file system, each spelling of a path under `root` has its own inode number. */
export function mockInodePerSpelling(t, root) {
  const inodes = new Map()
  patchMethod(t, fs, 'statSync', (original) => (path, options) => {
    const stats = original(path, options)
    if (stats && options?.bigint && String(path).startsWith(root + sep))
      stats.ino = inodes.getOrInsert(path, BigInt(inodes.size + 1))
    return stats
  })
}

/** As on Windows, a file that this process has open cannot be replaced. */
export function mockWindowsRename(t) {
  const isOpen = (target) =>
    fs.readdirSync('/dev/fd').some((fd) => {
      try {
        const { dev, ino } = fs.fstatSync(Number(fd))
        return dev === target.dev && ino === target.ino
      } catch {
        return false
      }
    })
  patchMethod(t, fs.promises, 'rename', (original) => async (from, to) => {
    const target = fs.statSync(to, { throwIfNoEntry: false })
    if (target && isOpen(target)) throw Object.assign(new Error('EPERM'), { code: 'EPERM', syscall: 'rename' })
    return original(from, to)
  })
}
