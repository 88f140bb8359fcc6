import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import t from 'tap'
import { createCleanEnv } from '../../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, waitUntil } from '../../support/common.js'
import { createHttpClient, createFormRequest } from './support.js'

const BIG = createSeededBytes(24 * MiB)
const waitForClose = (emitter) => new Promise((resolve) => emitter.on('close', resolve))
t.setTimeout(300_000)

t.test('1,000 cancelled downloads and 100 cancelled uploads leak no resources', { timeout: 240_000 }, async (t) => {
  const directory = createTempDirectory(t)
  const options = { execArgv: ['--expose-gc'], env: createCleanEnv(), stdio: ['ignore', 'ignore', 'inherit', 'ipc'] }
  const server = fork(new URL('../../../bench/soak/server.js', import.meta.url), options)
  server.send({ kind: 'file', name: directory })
  t.teardown(() => server.kill())
  const [{ port }] = await once(server, 'message')
  const { begin, send } = createHttpClient(t, port)
  const getUsage = async () => {
    server.send({ collect: true })
    return (await once(server, 'message'))[0]
  }

  function cancelDownload(iteration) {
    const request = begin('/big', { headers: { range: `bytes=${iteration * 1000}-` } }).end()
    return waitForClose(request.on(iteration % 2 ? 'finish' : 'response', () => request.destroy()))
  }
  function cancelUpload(iteration) {
    const bytes = BIG.subarray(0, 300_000)
    const { body, ...options } =
      iteration % 2 ? createFormRequest(['file', 'a', bytes]) : { method: 'PUT', body: bytes }
    const request = begin(iteration % 3 ? '/big' : '/new', options)
    request.write(body.subarray(0, -100), () => setTimeout(() => request.destroy(), iteration % 20))
    return waitForClose(request)
  }
  async function repeat(count, cancel) {
    for (let completedCount = 0; completedCount < count; completedCount += 20)
      await Promise.all(Array.from({ length: 20 }, (_, index) => cancel(completedCount + index)))
  }

  await send('/big', { method: 'PUT', body: BIG, agent: false })
  const { descriptors } = await getUsage()
  async function waitForIdleUsage() {
    // Connections are accepted in order, so this response shows that the server has seen the others.
    await send('/big', { method: 'HEAD', agent: false })
    await waitUntil(async () => (await getUsage()).descriptors <= descriptors && readdirSync(directory).length === 1)
    return getUsage()
  }
  await repeat(60, cancelDownload)
  await repeat(20, cancelUpload)
  const before = await waitForIdleUsage()
  await repeat(1000, cancelDownload)
  await repeat(100, cancelUpload)
  const after = await waitForIdleUsage()
  t.comment(JSON.stringify({ before, after }))
  t.equal(after.failures, 0, 'a cancellation is not a failure')
  t.same(readdirSync(directory), ['big.ccr'])
  // The allowance is for compiled code.
  await t.resolves(waitUntil(async () => (await getUsage()).held < before.held + 6 * MiB))
  assertSameBytes(t, (await send('/big')).body, BIG)
})
