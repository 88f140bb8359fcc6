import t from 'tap'
import { rekey } from '../../lib/index.js'
import {
  testFullDisks,
  testKilledRecoveries,
  testKilledRekeys,
  LARGE_PUBLIC_KEY,
  createFaultSampler,
  recordDiskSteps,
  REKEY_MODES,
} from '../support/rekey/crash-sweeps.js'
import { createSystemError, runWithDiskInterceptor } from '../support/rekey/faults.js'
import {
  ONLY_NEW_KEY_OPENS,
  ONLY_OLD_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
} from '../support/rekey/setup.js'

t.setTimeout(300_000)

t.test('each write is flushed before the write that depends on it', async (t) => {
  const { path } = await createContainerFile(t)
  const recordDurabilitySteps = async (options) =>
    (await recordDiskSteps(() => rekey(path, options))).filter((name) =>
      /^(write|sync|rename|unlink journal)\b/.test(name),
    )
  const inPlace = await recordDurabilitySteps({ key: OLD_KEY, to: NEW_KEY })
  t.same(inPlace.slice(0, 5), ['write journal', 'sync journal', 'sync directory', 'write ccr', 'sync ccr'])
  t.same(inPlace.slice(-2), ['unlink journal', 'sync directory'])
  t.same((await recordDurabilitySteps({ key: NEW_KEY, add: LARGE_PUBLIC_KEY })).slice(-3), [
    'sync tmp',
    'rename tmp',
    'sync directory',
  ])
})

/** Runs `callback` with a fault injected into every occurrence of `step`. */
const withFailingStep = (step, code, callback) =>
  runWithDiskInterceptor(
    ({ name, call, run }) => (name === step ? Promise.reject(createSystemError(code, call)) : run()),
    callback,
  )

t.test('a rekey fails while its journal still contains the removed slot', async (t) => {
  const file = await createContainerFile(t)
  const pendingRekey = withFailingStep('unlink journal', 'EPERM', () => rekey(file.path, { key: OLD_KEY, to: NEW_KEY }))
  await t.rejects(pendingRekey, { code: 'IO_FAILED', message: /older header/ })
  await rekey(file.path, { key: NEW_KEY, to: NEW_KEY, ifNeeded: true })
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})

t.test('a copy whose flush is denied replaces nothing, unless the file system does not support fsync', async (t) => {
  const file = await createContainerFile(t)
  const reencryptFile = () => rekey(file.path, { key: OLD_KEY, to: NEW_KEY, reencrypt: true })
  for (const code of ['EACCES', 'EPERM']) {
    await t.rejects(withFailingStep('sync tmp', code, reencryptFile), { code: 'IO_FAILED', cause: { code } })
    t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_OLD_KEY_OPENS, []])
  }
  await withFailingStep('sync tmp', 'EINVAL', reencryptFile)
  t.same(await getDecryptOutcomes(file), ONLY_NEW_KEY_OPENS)
})

for (const [strategy, options] of Object.entries(REKEY_MODES)) {
  t.test(`a rekey handles short writes, ${strategy}`, async (t) => {
    const file = await createContainerFile(t)
    const shortenWrites = ({ call, length, run }) => (call === 'write' ? run(Math.ceil(length / 3)) : run())
    await runWithDiskInterceptor(shortenWrites, () => rekey(file.path, { key: OLD_KEY, ...options }))
    t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
  })
}

testKilledRekeys(t, createFaultSampler(1))
testKilledRecoveries(t, createFaultSampler(1))
testFullDisks(t, createFaultSampler(2))
