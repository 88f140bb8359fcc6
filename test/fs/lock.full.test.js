// Lock tests that spawn many processes.
import fs from 'node:fs'
import t from 'tap'
import { createVault, generateKey, generateKeyPair } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { waitForLockRetry } from '../support/rekey/faults.js'
import {
  createContainerFile,
  NEW_KEY,
  getDecryptOutcomes,
  startPausedRekey,
  startRekey,
} from '../support/rekey/setup.js'

t.setTimeout(600_000)
const largePublicKey = (await generateKeyPair({ postQuantum: true })).publicKey.export()

t.test('concurrent processes that find a stale lock lose no updates', async (t) => {
  const file = await createContainerFile(t)
  await startRekey(file.path, { at: 'sync journal' }).done
  const keys = Array.from({ length: 5 }, () => generateKey().export())
  const competitors = await Promise.all(
    keys.map((add) => startPausedRekey(t, file.path, { at: 'mkdir lock' }, { add })),
  )
  t.same(await Promise.all(competitors.map(({ resume }) => resume())), [0, 0, 0, 0, 0])
  t.same([await getDecryptOutcomes(file, keys), file.listOrphans()], [keys.map(() => true), []])
})

t.test('an upload or a removal is never undone by a rekey in another process', async (t) => {
  const pausePoints = [
    [{ at: 'write ccr' }, { to: NEW_KEY }, true],
    [{ at: 'rename tmp' }, { to: largePublicKey }, true],
    [{ at: 'sync tmp' }, { to: largePublicKey }, false],
  ]
  for (const [fault, options, holdsLock] of pausePoints) {
    for (const isRemoval of [false, true]) {
      const file = await createContainerFile(t)
      const owner = generateKey()
      const vault = createVault({ store: fileStore(file.directory), key: owner })
      const modifyObject = () => (isRemoval ? vault.remove('a') : vault.put('a', file.plain))
      const { resume } = await startPausedRekey(t, file.path, fault, options)
      const { outcome } = holdsLock ? await waitForLockRetry(modifyObject) : await modifyObject().then(() => ({}))
      await Promise.all([resume(), outcome])
      t.same(
        isRemoval ? fs.existsSync(file.path) : await getDecryptOutcomes(file, [owner]),
        isRemoval ? false : [true],
        fault.at,
      )
      t.same(file.listOrphans(), [])
    }
  }
})
