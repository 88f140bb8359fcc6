// Brings an archive up to date with inputs that changed during the walk. Data can move from an entry that is not yet read
// into one that is, as when a log is rotated or mail is moved from `new` to `cur`, and no system call fails in that case.

import { addAclDetection, areAclsOpaque } from '../acl-detection.js'
import { getParentName } from './recorded-walk.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { ChangeTracker } from './change-tracker.js' */
/** @import { DiskEntry, EntryReader } from './entry-reader.js' */
/** @import { ProblemReporter } from './problem-reporter.js' */
/** @import { Difference, RecordedWalk } from './recorded-walk.js' */

/** @typedef {{ reader: EntryReader, problems: ProblemReporter, allowChanged?: boolean }} Packing */

const MAX_PASSES = 3

/**
 * @param {RecordedWalk} walk
 * @param {ChangeTracker} tracker
 * @returns {Difference[]} Those whose data is not stored under any name, and the directories that contain them.
 */
function findUnstoredEntries(walk, tracker) {
  const differences = [...walk.findDifferences()]
  const storedVersions = tracker.selectStored(differences.map(({ version }) => version))
  const requiredParentNames = new Set()
  const unstoredEntries = differences.toReversed().filter(({ name, archiveName, version, isModified }) => {
    const isUnstored = isModified ? !tracker.isOnlyChangeBeforeRead(archiveName) : !storedVersions.has(version)
    if (!isUnstored && !requiredParentNames.has(name)) return false
    requiredParentNames.add(getParentName(name))
    return true
  })
  return unstoredEntries.reverse()
}

/**
 * Appends each unstored entry of one input, or else reports it. No name is stored twice.
 * @param {RecordedWalk} walk
 * @param {Packing} packing
 * @returns {Generator<DiskEntry | undefined, Difference | undefined>} Returns the last entry that it tried to append.
 */
function* appendUnstoredEntries(walk, { reader, problems }) {
  const differences = findUnstoredEntries(walk, reader.tracker)
  /** @type {RawName | undefined} */
  let omittedName
  let lastAttempt
  for (const difference of areAclsOpaque() ? addAclDetection(differences) : differences) {
    const { name, archiveName, canAppend } = difference
    if (omittedName !== undefined && name.startsWith(`${omittedName}/`)) continue
    let entry
    if (!problems.hasProblem(archiveName)) {
      if (canAppend) entry = reader.read({ ...(lastAttempt = difference), mayVanish: true }, archiveName)
      else problems.reportLateChange(difference)
    }
    if (entry) walk.recordAppended(difference)
    else omittedName = name
    yield entry
  }
  return lastAttempt
}

/**
 * Compares the inputs with the archive until a pass finds nothing to append, and no directory changes during it.
 * @param {RecordedWalk[]} walks They are done.
 * @param {Packing} packing
 * @returns {Generator<DiskEntry | undefined>} The entries to append, with undefined after each possible problem.
 */
export function* readLateChanges(walks, packing) {
  const { reader, problems, allowChanged } = packing
  const mayHaveMissedData = reader.tracker.hasChangeBeforeRead || problems.hasProblems
  if (!mayHaveMissedData && !walks.some((walk) => walk.hasReplacedDirectory())) return
  for (let passCount = 1; ; passCount++) {
    /** @type {{ name: RawName, path: RawName } | undefined} */
    let unstableEntry
    for (const walk of walks) {
      const appended = yield* appendUnstoredEntries(walk, packing)
      if (appended) unstableEntry = { name: appended.archiveName, path: appended.path }
    }
    if (allowChanged) return
    for (const walk of walks) {
      const directory = walk.findUnstableDirectory()
      if (directory) unstableEntry = { name: walk.getArchiveName(directory.name), path: directory.path }
    }
    if (!unstableEntry) return
    if (passCount < MAX_PASSES) continue
    problems.reportUnstableEntry(unstableEntry)
    return yield undefined
  }
}
