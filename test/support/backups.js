import fs from 'node:fs'
import { dirname, join } from 'node:path'
import { Header } from 'tar'
import { computeSha256, MiB, createSeededBytes } from './common.js'

/** Matches the path of an output that is still being written. */
export const TEMPORARY_PATH_PATTERN = '\\.chunkcrypt-\\w+\\.tmp$'

/**
 * Returns options for `run` that inject a fault into the CLI's node:fs calls.
 * - `on`: open, scandir, mkdir, read, write or fsync, of a path that matches `path`, once `after` such calls have passed.
 * - `byte`: only the reads that cover this position.
 * - `effect`: an error code, a signal, `short`, or a mutation of the file `victim`: append, truncate, remove, touch,
 *   replace or flip.
 */
export const createFaultOptions = (fault) => ({
  node: ['--import', new URL('./faults-preload.js', import.meta.url).href],
  env: { FAULT: JSON.stringify(fault) },
})

/** Writes `{ 'a/b': contents }` below a directory. A name that ends in a slash is a directory. */
export function writeFileTree(root, files) {
  for (const [name, contents] of Object.entries(files)) {
    fs.mkdirSync(name.endsWith('/') ? join(root, name) : dirname(join(root, name)), { recursive: true })
    if (!name.endsWith('/')) fs.writeFileSync(join(root, name), contents)
  }
}

/** Returns every relative path below `root`, sorted. */
export const listTreePaths = (root) => fs.readdirSync(root, { recursive: true }).sort()

export const parseJsonLines = (text) => text.trim().split('\n').map(JSON.parse)

/** Returns the contents and metadata that a backup must preserve, keyed by latin1-decoded path. */
export function snapshotTree(root, name = '.', entries = {}) {
  const path = Buffer.concat([Buffer.from(root), Buffer.from(`/${name}`, 'latin1')])
  const stats = fs.lstatSync(path)
  entries[name] = { mode: stats.mode.toString(8), time: Math.floor(stats.mtimeMs / 1000) }
  if (stats.isFile())
    Object.assign(entries[name], { links: stats.nlink, contents: computeSha256(fs.readFileSync(path)) })
  if (stats.isSymbolicLink()) entries[name].target = fs.readlinkSync(path, 'latin1')
  if (stats.isDirectory())
    for (const child of fs.readdirSync(path, 'latin1')) snapshotTree(root, `${name}/${child}`, entries)
  return entries
}

/** Writes a tree of the entries that tar implementations commonly mishandle. */
export function writeEdgeCaseTree(root) {
  const longPath = `${'directory-'.repeat(20)}/${'ü'.repeat(100)}/${'n'.repeat(255)}`
  writeFileTree(root, {
    'empty/': '',
    'locked/file': 'read-only',
    'large.bin': createSeededBytes(2 * MiB + 1),
    'block.bin': createSeededBytes(512),
    nothing: '',
    'run.sh': '#!/bin/sh',
    '@list': 'at',
    '-rf': 'dash',
    'naïve 日本語 🎞.txt': 'unicode',
    'two\nlines é': 'line break',
    'back\\slash': 'backslash',
    [longPath]: 'long',
    ...Object.fromEntries([93, 94, 95, 96, 97, 98, 99, 100, 101].map((length) => ['x'.repeat(length), 'edge'])),
  })
  const resolvePath = (name) => join(root, name)
  fs.linkSync(resolvePath('large.bin'), resolvePath('same.bin'))
  fs.linkSync(resolvePath(longPath), resolvePath('same as long'))
  for (const [name, target] of Object.entries({ near: 'run.sh', far: '/no/such/é', long: longPath, up: '..' })) {
    fs.symlinkSync(target, resolvePath(`link-${name}`))
  }
  // Other platforms reject file names that are not UTF-8.
  if (process.platform === 'linux') {
    const toRawPath = (name) => Buffer.concat([Buffer.from(root), Buffer.from(`/${name}`, 'latin1')])
    fs.mkdirSync(toRawPath('caf\xe9'))
    fs.writeFileSync(toRawPath('caf\xe9/men\xfc'), 'latin-1')
    fs.linkSync(toRawPath('caf\xe9/men\xfc'), toRawPath('\xff'.repeat(200)))
    fs.writeFileSync(toRawPath('\xfe'.repeat(200)), 'long latin-1')
    fs.symlinkSync(Buffer.from('caf\xe9', 'latin1'), toRawPath('link-\xe9'))
  }
  fs.chmodSync(resolvePath('run.sh'), 0o751)
  fs.chmodSync(resolvePath('locked/file'), 0o400)
  fs.chmodSync(resolvePath('locked'), 0o700)
  fs.chmodSync(resolvePath('empty'), 0o1555)
  fs.lutimesSync(resolvePath('link-near'), 1e9, 1e9)
  for (const [name, time] of Object.entries({ 'run.sh': 1.2e9, locked: 1.1e9, nothing: 0, '@list': 9e9, '.': 1.3e9 })) {
    fs.utimesSync(resolvePath(name), time, time)
  }
  fs.utimesSync(resolvePath('-rf'), new Date(-86_400_000), new Date(-86_400_000))
}

/** Builds a tar archive of exactly `entries`, without validating them. */
export function buildRawTar(entries) {
  const blocks = entries.flatMap(({ body = '', ...fields }) => {
    const bytes = Buffer.from(body)
    const header = new Header({ type: 'File', mode: 0o644, mtime: new Date(1e12), size: bytes.length, ...fields })
    header.encode()
    return [header.block, bytes, Buffer.alloc(-bytes.length & 511)]
  })
  return Buffer.concat([...blocks, Buffer.alloc(1024)])
}
