// Generated moves of data between entries during archiving. An archive that reports nothing must hold all of that data.

import fs from 'node:fs'
import { dirname, join } from 'node:path'
import * as fc from 'fast-check'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'
import { interceptFsCalls, waitForClockLag } from './change-support.js'
import { packToBuffer } from './support.js'

const NAMES = ['a/1', 'a/2', 'a/b/1', 'c', 'm/1', 'm/b/1', 'm/b/2', 'z/1', 'z/2']
const formatRecord = (name) => `<record ${name}>`

/** Each operation keeps every record in the tree. `unusedPath` is beside `destination`. */
const OPERATIONS = {
  rename: ({ source, unusedPath }) => fs.renameSync(source, unusedPath),
  renameDirectory({ source, unusedPath, root }) {
    if (dirname(source) !== root && !unusedPath.startsWith(dirname(source))) fs.renameSync(dirname(source), unusedPath)
  },
  swapDirectories({ source, destination, root }) {
    const [first, second, temporary] = [dirname(source), dirname(destination), join(root, 'swap')]
    if (first.startsWith(second) || second.startsWith(first)) return
    fs.renameSync(first, temporary)
    fs.renameSync(second, first)
    fs.renameSync(temporary, second)
  },
  copyAndTruncate({ source, unusedPath }) {
    fs.copyFileSync(source, unusedPath)
    fs.truncateSync(source)
  },
  appendAndTruncate({ source, destination }) {
    fs.appendFileSync(destination, fs.readFileSync(source))
    fs.truncateSync(source)
  },
  mergeAndReplace({ source, destination, unusedPath }) {
    fs.writeFileSync(unusedPath, Buffer.concat([fs.readFileSync(destination), fs.readFileSync(source)]))
    fs.renameSync(unusedPath, destination)
    fs.unlinkSync(source)
  },
}

const moveArbitrary = fc.record({
  operation: fc.constantFrom(...Object.keys(OPERATIONS)),
  callIndex: fc.noBias(fc.nat(45)),
  sourceIndex: fc.nat(),
  destinationIndex: fc.nat(),
  namePrefix: fc.constantFrom('0', 'n', 'zz'),
})

function applyMove(root, { operation, sourceIndex, destinationIndex, namePrefix }, moveIndex) {
  const files = fs.readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  const paths = files.map(({ parentPath, name }) => join(parentPath, name)).sort()
  const [source] = paths.splice(sourceIndex % paths.length, 1)
  const destination = paths[destinationIndex % paths.length]
  const unusedPath = join(dirname(destination), `${namePrefix}-${moveIndex}`)
  OPERATIONS[operation]({ root, source, destination, unusedPath })
}

t.test('an archive that succeeds holds every record', async (t) => {
  const settings = getFuzzSettings(150)
  const directory = createTempDirectory(t)
  const cases = await fc.sample(fc.array(moveArbitrary, { minLength: 1, maxLength: 5 }), settings)
  const files = Object.fromEntries(NAMES.map((name) => [name, formatRecord(name)]))
  for (const index of cases.keys()) writeFileTree(join(directory, String(index)), files)
  await waitForClockLag()

  let handleCall
  interceptFsCalls(t, () => handleCall?.())
  const losses = []
  let successCount = 0
  for (const [index, moves] of cases.entries()) {
    const root = join(directory, String(index))
    let callCount = 0
    handleCall = function applyDueMoves() {
      handleCall = undefined
      for (const [moveIndex, move] of moves.entries())
        if (move.callIndex === callCount) applyMove(root, move, moveIndex)
      callCount++
      handleCall = applyDueMoves
    }
    const tar = await packToBuffer(root).catch((error) =>
      error.code === 'CHANGED' ? undefined : Promise.reject(error),
    )
    if (!tar) continue
    successCount++
    const lostNames = NAMES.filter((name) => !tar.includes(formatRecord(name)))
    if (lostNames.length > 0) losses.push({ lostNames, moves })
  }
  t.same(losses, [])
  t.ok(successCount > cases.length / 4, `${successCount} of ${cases.length} archives succeeded`)
})
