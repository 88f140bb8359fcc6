import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes } from '../common.js'
import { collectBodyBytes, listIds, createSegmentedSource, readBytes, readObjectVersion } from './helpers.js'

/** Starts a script in test/support/stores, and waits for its first message. */
async function startChild(t, script, settings, execArgv = []) {
  const child = fork(new URL(`../stores/${script}`, import.meta.url), { execArgv, stdio: ['ignore', 2, 2, 'ipc'] })
  const exited = once(child, 'exit')
  t.teardown(() => child.kill('SIGKILL'))
  child.send(settings)
  const earlyExit = exited.then(([code]) => Promise.reject(new Error(`${script} exited with code ${code}`)))
  const [message] = await Promise.race([once(child, 'message'), earlyExit])
  return { child, exited, message }
}

/** Returns the bytes retained by each of `count` stalled uploads or paused downloads, measured in a child process. */
export async function measureIdleMemory(t, settings) {
  const { child, exited, message } = await startChild(t, 'idle.js', settings, ['--expose-gc'])
  child.kill('SIGKILL')
  await exited
  return message
}

/** Tests a store that several processes share. `open` also returns its `storeConfig`. */
export function testProcessConformance(t, { open, atomicRemove = true }) {
  const key = randomBytes(32).toString('hex')

  t.test('after SIGKILL during an upload, a sweep removes the orphans and skips an active upload', async (t) => {
    const { store, storeConfig, countOrphans } = await open(t)
    const vault = createVault({ store, key })
    const size = 24 * MiB
    await vault.put('old', createSegmentedSource(createSeededBytes(1000)))
    const [killed, live] = await Promise.all(
      ['old', 'live'].map((id) => startChild(t, 'stuck-upload.js', { storeConfig, key, id, size })),
    )
    killed.child.send('kill')
    t.same(await killed.exited, [null, 'SIGKILL'])

    t.same(await vault.sweep({ olderThan: 3_600_000 }), { removed: 0 }, 'uploads newer than olderThan are kept')
    t.same(await vault.sweep({ olderThan: 0 }), { removed: 1 })
    live.child.send('resume')
    t.same(await live.exited, [0, null])
    t.equal(await countOrphans(), 0)
    t.same(await listIds(store), ['live', 'old'])
    for (const [id, bytes] of Object.entries({ live: createSeededBytes(size), old: createSeededBytes(1000) })) {
      const file = await vault.open(id)
      assertSameBytes(t, await collectBodyBytes(file.createReadStream()), bytes, `${id} is intact`)
      await file.close()
    }
  })

  t.test('removeAll and rekey remove the orphans of a killed upload, and skip an active upload', async (t) => {
    t.setTimeout(300_000)
    const size = 24 * MiB
    async function testOperation(operation) {
      const { store, storeConfig, countOrphans } = await open(t)
      const [killed, live] = await Promise.all(
        ['acme/killed', 'other/live'].map((id) => startChild(t, 'stuck-upload.js', { storeConfig, key, id, size })),
      )
      killed.child.send('kill')
      t.same(await killed.exited, [null, 'SIGKILL'])

      const vault = createVault({ store, key: generateKey(), oldKeys: key })
      t.same((await vault[operation]({ prefix: 'acme/' })).failed, [], operation)
      live.child.send('resume')
      t.same(await live.exited, [0, null], operation)
      t.equal(await countOrphans(), 0, operation)
      t.match(await vault.verify('other/live'), { size }, operation)
    }
    // They run concurrently, because each may have to watch for a heartbeat.
    await Promise.all(['removeAll', 'rekey'].map(testOperation))
  })

  t.test('of six processes that race under one condition, exactly one wins', async (t) => {
    const { store, storeConfig, countOrphans } = await open(t)
    const racers = await Promise.all(Array.from({ length: 6 }, () => startChild(t, 'racer.js', { storeConfig })))
    /** Each child sends all its bytes, and then all receive the message to finish at the same time. */
    async function raceWrites(id, conditions, round) {
      const broadcast = (message) =>
        Promise.all(racers.map(async ({ child }, i) => (child.send(message(i)), (await once(child, 'message'))[0])))
      await broadcast((i) => ({ id, conditions, text: `${round} ${i}` }))
      const outcomes = await broadcast(() => 'finish')
      t.equal(String(await readBytes(store, id)), `${round} ${outcomes.indexOf('ok')}`, "the winner's bytes are stored")
      return outcomes.toSorted()
    }
    for (let round = 0; round < 8; round++) {
      const id = `directory ${round}/a`
      t.same(await raceWrites(id, { overwrite: false }, `new ${round}`), [...Array(5).fill('EXISTS'), 'ok'])
      t.same(await raceWrites(id, { version: await readObjectVersion(store, id) }, round), [
        ...Array(5).fill('CHANGED'),
        'ok',
      ])
    }
    t.equal(await countOrphans(), 0)
  })

  // A server that ignores the condition of a removal is safe only for a single writer.
  if (atomicRemove) {
    t.test('processes that move one object back and forth never lose it', async (t) => {
      const { store, storeConfig } = await open(t)
      const vault = createVault({ store, key })
      await vault.put('a', 'text')
      const movers = await Promise.all([1, 2, 3].map(() => startChild(t, 'mover.js', { storeConfig, key, rounds: 20 })))
      for (const { child } of movers) child.send('go')
      for (const { exited } of movers) t.same(await exited, [0, null])
      const ids = await listIds(store)
      t.match(ids.join(), /^(a|b|a,b)$/)
      for (const id of ids) t.match(await vault.verify(id), { size: 4 })
    })
  }

  t.test("two app processes serve each other's uploads", async (t) => {
    const { storeConfig } = await open(t)
    const apps = await Promise.all([1, 2].map(() => startChild(t, 'app.js', { storeConfig, key })))
    const urls = apps.map(({ message }) => `${message}clip.bin`)
    // The second round replaces an object that both have served, with one of the same size.
    for (const [seed, [to, from]] of [urls, urls.toReversed()].entries()) {
      const bytes = createSeededBytes(9 * MiB, seed)
      t.equal((await fetch(to, { method: 'PUT', body: bytes })).status, 201)
      for (const url of [from, to]) {
        const part = await fetch(url, { headers: { range: 'bytes=300000-399999' } })
        t.equal(part.status, 206)
        assertSameBytes(t, await collectBodyBytes(part.body), bytes.subarray(300_000, 400_000), 'a range')
        assertSameBytes(t, await collectBodyBytes((await fetch(url)).body), bytes, 'the whole file')
      }
    }
  })
}
