// Injects changes and failures while an archive is being written, and reads back the problems that it records.

import fs from 'node:fs'
import { CLOCK_LAG_MS } from '../../lib/archive/packing/change-tracker.js'
import { waitUntil } from '../support/common.js'
import { createOneShotStream, encryptWithTestKey, extractToTempDirectory, listArchivePaths } from './support.js'

/** Waits until the existing files predate an archive that starts next. */
export function waitForClockLag() {
  const thresholdMs = Date.now() + CLOCK_LAG_MS + 1
  return waitUntil(() => Date.now() > thresholdMs)
}

/** Calls `before(path, call)` ahead of each open, read and listing through node:fs, until the test ends. */
export function interceptFsCalls(t, before) {
  const original = { openSync: fs.openSync, readSync: fs.readSync, read: fs.read, readdirSync: fs.readdirSync }
  const paths = new Map()
  t.teardown(() => Object.assign(fs, original))
  fs.openSync = (path, ...args) => {
    before(String(path), 'open')
    const fd = original.openSync(path, ...args)
    paths.set(fd, String(path))
    return fd
  }
  fs.readdirSync = (path, ...args) => (before(String(path), 'list'), original.readdirSync(path, ...args))
  for (const call of ['read', 'readSync'])
    fs[call] = (fd, ...args) => (before(paths.get(fd), 'read'), original[call](fd, ...args))
  return () => Object.assign(fs, original)
}

/** Runs `change` once, just before the file is first read. */
export function runBeforeFirstRead(t, path, change) {
  let isDone = false
  return interceptFsCalls(t, (accessedPath, call) => {
    if (isDone || accessedPath !== path || call !== 'read') return
    isDone = true
    change()
  })
}

export function throwAccessDenied() {
  throw Object.assign(new Error('EACCES: injected'), { code: 'EACCES', syscall: 'open' })
}

/** Returns the errors from `list` and `extract`, and asserts that they match by the index and through a pipe. */
export async function collectErrors(t, tar, options) {
  const container = await encryptWithTestKey(tar)
  const reports = []
  for (const source of [() => container, () => createOneShotStream(container)]) {
    const listWarnings = []
    await listArchivePaths(source(), { ...options, onWarning: (message) => listWarnings.push(message), onError() {} })
    const { directory, errors, warnings } = await extractToTempDirectory(t, source(), options)
    t.same([warnings, errors.map(({ message }) => message)], [[], listWarnings])
    reports.push({ directory, errors })
  }
  t.same(reports[1].errors, reports[0].errors)
  return reports[0]
}
