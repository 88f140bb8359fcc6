import { join } from 'node:path'
import t from 'tap'
import { fileStore } from '../../lib/stores/file.js'
import { httpStore } from '../../lib/stores/http.js'
import { FROZEN_DIRECTORY, assertFrozenObjects } from '../support/stores/frozen.js'
import { startHttpServer, createStaticHandler } from '../support/stores/static-host.js'

const directory = join(FROZEN_DIRECTORY, 'folder')

t.test('the file store reads the v1 directory layout', (t) => assertFrozenObjects(t, fileStore(directory)))

t.test('the HTTP store reads the v1 directory layout from a static host', async (t) => {
  await assertFrozenObjects(t, httpStore(await startHttpServer(t, createStaticHandler(directory))))
})
