/** Runs the samples of docs/web.md as they are printed. */

import t from 'tap'
import { DATA } from '../http/support/serving.js'
import { assertSameBytes } from '../support/common.js'
import { createFormRequest } from './express/support.js'
import { checkMediaRoutes } from './support/app.js'
import { runRecipe } from './support/recipes.js'

t.setTimeout(600_000)

for (const name of ['Hono', 'Fastify']) {
  t.test(name, async (t) => {
    const client = await runRecipe(t, name)
    await checkMediaRoutes(t, client)
    const { files } = JSON.parse((await client.send('/media', createFormRequest(['f', 'a', DATA]))).body)
    assertSameBytes(t, await client.vault.get(files[0].id), DATA)
  })
}

t.test('Fastify stores a chunked POST', async (t) => {
  const { send, get } = await runRecipe(t, 'Fastify')
  const headers = { 'transfer-encoding': 'chunked', 'content-type': 'video/mp4' }
  t.equal((await send('/media/a', { method: 'POST', headers, body: DATA })).status, 201)
  assertSameBytes(t, (await get('/media/a')).body, DATA)
})
