/** Runs the NestJS sample of docs/web.md, compiled with the legacy decorators that NestJS requires. */

import { transformSync } from 'esbuild'
import t from 'tap'
import { createFormRequest } from './express/support.js'
import { checkMediaRoutes } from './support/app.js'
import { runRecipe } from './support/recipes.js'

t.setTimeout(600_000)

const compileSample = (code) =>
  transformSync(code, { loader: 'ts', tsconfigRaw: { compilerOptions: { experimentalDecorators: true } } }).code

t.test('NestJS serves and receives files and forms', async (t) => {
  const client = await runRecipe(t, 'NestFactory', {}, compileSample, 'ts')
  await checkMediaRoutes(t, client)
  const { status, body } = await client.send('/media', createFormRequest(['f', 'é.txt', 'text']))
  const [{ id, originalname }] = JSON.parse(body).files
  t.same([status, originalname, String(await client.vault.get(id))], [201, 'é.txt', 'text'])
})

t.test('a NestJS guard runs before anything is stored or served', async (t) => {
  const addGuard = (code) => code.replace('await app.listen', 'app.useGlobalGuards({ canActivate: () => false })\n$&')
  const { send, vault } = await runRecipe(t, 'NestFactory', {}, (code) => compileSample(addGuard(code)), 'ts')
  t.equal((await send('/media/a', { method: 'PUT', body: 'x' })).status, 403)
  t.equal((await send('/media', createFormRequest(['f', 'a', 'x']))).status, 403)
  t.equal((await send('/media/a')).status, 403)
  t.same(await Array.fromAsync(vault.list()), [])
})
