import { PassThrough } from 'node:stream'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { waitUntil } from '../support/common.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

t.test('idle resolves once a put whose source was abandoned has been collected', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const startAbandonedPut = () => void vault.put('a', new PassThrough())
  startAbandonedPut()
  let isIdle = false
  vault.idle().then(() => (isIdle = true))
  await t.resolves(waitUntil(() => (collectGarbage(), isIdle)))
})
