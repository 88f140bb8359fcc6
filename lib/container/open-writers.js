// Finds a process that has a file open for writing. Whatever it writes after the file is unlinked is lost. Only Linux
// exposes this, and only for the processes that this user may inspect.

import { lstatSync, readdirSync, readlinkSync, realpathSync, statSync } from 'node:fs'
import { basename } from 'node:path'

/** @import { BigIntStats } from 'node:fs' */

/** A scan costs one system call for each open descriptor on the machine, so consecutive files share one. */
const SCAN_TTL_MS = 1000
/** The mode of a link in /proc/PID/fd has this bit if the descriptor is writable. */
const OWNER_WRITE_BIT = 0o200

/** @type {{ startTime: number, endTime: number, linksByName: Map<string, string[]> } | undefined} */
let lastScan

/**
 * @template Result
 * @param {() => Result} readProcFile
 * @returns {Result | undefined} Undefined if the process or descriptor is gone or inaccessible, or there is no /proc.
 */
function tryRead(readProcFile) {
  try {
    return readProcFile()
  } catch {
    return undefined
  }
}

/** Groups the open descriptors by base name. It calls no `stat`, which could block on an unrelated network mount. */
function scanDescriptors() {
  const startTime = Date.now()
  const links = (tryRead(() => readdirSync('/proc')) ?? [])
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => tryRead(() => readdirSync(`/proc/${pid}/fd`))?.map((fd) => `/proc/${pid}/fd/${fd}`) ?? [])
  const linksByName = Map.groupBy(links, (link) => basename(tryRead(() => readlinkSync(link)) ?? ''))
  return { startTime, endTime: Date.now(), linksByName }
}

/**
 * @param {string} path
 * @param {BigIntStats} stats Of `path`.
 * @returns {number | undefined} The id of a process that has `path` open for writing.
 */
export function findOpenWriter(path, { dev, ino, ctimeMs }) {
  // The kernel's file timestamps lag the clock by up to one tick of 10 ms.
  const mayPostdateScan = lastScan && Number(ctimeMs) + 10 >= lastScan.startTime && ctimeMs <= Date.now()
  if (!lastScan || mayPostdateScan || Date.now() - lastScan.endTime > SCAN_TTL_MS) lastScan = scanDescriptors()
  const name = basename(tryRead(() => realpathSync.native(path)) ?? path)
  const link = lastScan.linksByName.get(name)?.find((link) =>
    tryRead(() => {
      const target = statSync(link, { bigint: true })
      return target.dev === dev && target.ino === ino && lstatSync(link).mode & OWNER_WRITE_BIT
    }),
  )
  return link ? Number(link.split('/')[2]) : undefined
}
