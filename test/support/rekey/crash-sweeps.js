// Injects a fault at each step of a rekey or a move. Each suite takes `selectFaults`: `selectAllFaults` in the full
// suite, and a seeded `createFaultSampler(count)` in the quick one.

import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { ChunkcryptError, createVault, generateKeyPair, open, rekey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { readObject } from '../common.js'
import { getFuzzSettings } from '../seeded.js'
import { listVaultIds } from '../vault-suite.js'
import { createSystemError, runWithDiskInterceptor } from './faults.js'
import {
  ONLY_NEW_KEY_OPENS,
  ONLY_OLD_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
  startRekey,
  createTornFile,
} from './setup.js'

/** A public key whose slot does not fit in the header's padding. */
export const LARGE_PUBLIC_KEY = (await generateKeyPair({ postQuantum: true })).publicKey.export()

export const REKEY_MODES = {
  'in place': { to: NEW_KEY },
  'by a copy': { to: [NEW_KEY, LARGE_PUBLIC_KEY] },
  're-encrypted': { to: NEW_KEY, reencrypt: true },
}

export const selectAllFaults = (faults) => faults

/** The selected faults keep their order. */
export const createFaultSampler = (count) => (faults) => {
  const length = Math.min(count, faults.length)
  const subset = fc.subarray(faults, { minLength: length, maxLength: length })
  return fc
    .sample(subset, { seed: getFuzzSettings(1).seed + faults.length, numRuns: 1, unbiased: true })
    .then(([sample]) => sample)
}

/** Returns the names of the file system steps that `work` performs. */
export async function recordDiskSteps(work) {
  const steps = []
  await runWithDiskInterceptor(({ name, run }) => (steps.push(name), run()), work)
  return steps
}

/** Returns a kill fault before each step, and another halfway through each write. */
const createKillFaults = (steps) =>
  steps.flatMap((name, at) => [{ name, at }, ...(name.startsWith('write ') ? [{ name, at, tear: true }] : [])])

async function runKilledRekey(t, path, { name, at, tear }, options) {
  const { code, stdout, stderr } = await startRekey(path, { at, tear }, options).done
  t.same([code === 0, stdout.trim(), stderr], [false, name, ''], `killed at ${name}${tear ? ', halfway' : ''}`)
}

/** Opens the file by path with both keys, which recovers it, and then returns which key opens its bytes. */
async function getKeyState(t, file, message) {
  const opened = await open(file.path, { key: [OLD_KEY, NEW_KEY] })
  t.ok(file.plain.equals(await opened.read()), message)
  await opened.close()
  const state = String(await getDecryptOutcomes(file))
  return { [ONLY_OLD_KEY_OPENS]: 'old', [ONLY_NEW_KEY_OPENS]: 'new' }[state] ?? state
}

export function testKilledRekeys(t, selectFaults) {
  for (const [mode, options] of Object.entries(REKEY_MODES)) {
    t.test(`a rekey is killed, ${mode}`, async (t) => {
      const file = await createContainerFile(t)
      const steps = await recordDiskSteps(() => rekey(file.path, { key: OLD_KEY, ...options }))
      const commitIndex = steps.findIndex((name) => /^(write ccr|rename tmp)$/.test(name))
      for (const fault of await selectFaults(createKillFaults(steps))) {
        writeFileSync(file.path, file.bytes)
        await runKilledRekey(t, file.path, fault, options)
        const expected = fault.at <= commitIndex ? 'old' : 'new'
        t.equal(
          await getKeyState(t, file, 'it opens'),
          expected,
          'the old key opens it up to one step, and then the new',
        )
        t.notMatch(file.listOrphans().join(), /journal/, 'the open left no journal')
        await rekey(file.path, { key: [OLD_KEY, NEW_KEY], to: NEW_KEY })
        t.same(await getDecryptOutcomes(file), ONLY_NEW_KEY_OPENS, 'the next rekey is not blocked')
        t.notMatch(file.listOrphans().join(), /journal|lock/)
      }
    })
  }
}

export function testFullDisks(t, selectFaults) {
  for (const [mode, options] of Object.entries(REKEY_MODES)) {
    for (const isPersistent of [false, true]) {
      t.test(`the disk is full ${isPersistent ? 'from one step on' : 'at one step'}, ${mode}`, async (t) => {
        const file = await createContainerFile(t)
        const change = () => rekey(file.path, { key: OLD_KEY, ...options })
        const steps = await recordDiskSteps(change)
        const [syncIndex, unlinkIndex] = ['sync ccr', 'unlink journal'].map((name) => steps.indexOf(name))
        for (const [stepIndex, name] of await selectFaults([...steps.entries()])) {
          writeFileSync(file.path, file.bytes)
          let count = 0
          async function injectDiskFull({ call, length, run }) {
            const step = count++
            if (step === stepIndex && call === 'write') await run(length >> 1)
            if (step === stepIndex || (isPersistent && step > stepIndex)) throw createSystemError('ENOSPC', call)
            return run()
          }
          const error = await runWithDiskInterceptor(injectDiskFull, change).then(
            () => undefined,
            (error) => error,
          )
          if (error) t.same([error instanceof ChunkcryptError, error.code], [true, 'IO_FAILED'], name)
          if (error) t.match(error.message, /a\.ccr.*the disk is full/)
          if (error && !isPersistent) t.notMatch(file.listOrphans().join(), /journal|tmp/)
          const state = await getKeyState(t, file, `${name}: it opens`)
          // An fsync that fails after the last write leaves the new header, unless the write can be rolled back.
          const allowsEitherState =
            /^(sync directory|sync ccr|unlink lock|rmdir lock)$/.test(name) &&
            (isPersistent || name === 'sync directory')
          // The new header is on the disk, but the rekey has failed, because its journal cannot be removed.
          const keptJournal = isPersistent && stepIndex > syncIndex && stepIndex <= unlinkIndex
          t.match(state, !error || keptJournal ? /^new$/ : allowsEitherState ? /^(old|new)$/ : /^old$/, name)
          await rekey(file.path, { key: [OLD_KEY, NEW_KEY], to: NEW_KEY })
          t.notMatch(file.listOrphans().join(), /journal|lock/)
        }
      })
    }
  }
}

export function testKilledRecoveries(t, selectFaults) {
  t.test('a recovery is itself killed', async (t) => {
    const file = await createTornFile(t)
    const steps = await recordDiskSteps(() => rekey(file.path, { key: OLD_KEY, to: NEW_KEY }))
    const recovery = steps.slice(0, steps.indexOf('unlink journal') + 1)
    t.match(recovery.join(), /write ccr,sync ccr/)
    for (const fault of await selectFaults(createKillFaults(recovery))) {
      const torn = await createTornFile(t)
      await runKilledRekey(t, torn.path, fault)
      t.equal(await getKeyState(t, torn, 'it opens'), 'old')
    }
  })
}

export function testKilledMoves(t, selectFaults) {
  t.test('a killed move leaves one whole object or two', async (t) => {
    const file = await createContainerFile(t, { context: 'a' })
    const options = { key: OLD_KEY, bindIds: true }
    const vault = createVault({ store: fileStore(file.directory), ...options })
    const steps = await recordDiskSteps(() => vault.move('a', 'b'))
    const [publishIndex, removeIndex] = ['link tmp', 'unlink ccr'].map((name) => steps.indexOf(name))
    t.ok(0 < publishIndex && publishIndex < removeIndex)
    for (const fault of await selectFaults(createKillFaults(steps))) {
      writeFileSync(file.path, file.bytes)
      rmSync(join(file.directory, 'b.ccr'), { force: true })
      await runKilledRekey(t, file.path, fault, { ...options, call: ['move', 'a', 'b'] })
      const ids = await listVaultIds(vault)
      t.equal(ids.join(''), fault.at <= publishIndex ? 'a' : fault.at <= removeIndex ? 'ab' : 'b')
      for (const id of ids) t.ok(file.plain.equals(await readObject(vault, id)))
      await vault.sweep({ olderThan: 0 })
    }
  })
}

export function testKilledRotations(t, selectFaults) {
  t.test('a rotation after a killed one leaves no journal for the old key to open', async (t) => {
    const options = { key: NEW_KEY, oldKeys: OLD_KEY }
    for (const at of await selectFaults(['sync journal', 'write ccr', 'sync ccr', 'unlink journal'])) {
      const file = await createContainerFile(t)
      await startRekey(file.path, { at }, { ...options, call: ['rekey'] }).done
      t.match(file.listOrphans().join(), /journal/)
      const report = await createVault({ store: fileStore(file.directory), ...options }).rekey()
      t.same([report.failed, file.listOrphans(), await getDecryptOutcomes(file)], [[], [], ONLY_NEW_KEY_OPENS], at)
    }
  })
}
