import { declareAllCapabilities } from '../../../lib/stores/capabilities.js'

/**
 * Wraps `store` so that every call awaits `waitForTurn()`. A write waits again before it publishes, and a listing
 * fetches one id per turn, so that other calls can interleave between any two of its pages.
 * `onChange(id)` is awaited after each call that has changed an id.
 */
export function createScheduledStore(store, { waitForTurn, onChange }) {
  const scheduleMethod = (method, getChangedId) => {
    async function call(...parameters) {
      await waitForTurn(`${method} ${parameters[0]}`)
      const result = await store[method](...parameters)
      if (getChangedId) await onChange(getChangedId(...parameters))
      return result
    }
    return Object.assign(call, store[method])
  }

  async function* waitBeforePublish(id, source) {
    yield* source
    await waitForTurn(`publish ${id}`)
  }
  const scheduledWrite = scheduleMethod('write', (id) => id)
  const write = Object.assign(
    (id, source, options) => scheduledWrite(id, waitBeforePublish(id, source), options),
    store.write,
  )

  async function* list({ prefix, after, limit = Infinity } = {}) {
    for (let count = 0; count < limit; count++) {
      await waitForTurn(`list after ${after}`)
      let next
      for await (const entry of store.list({ prefix, after, limit: 1 })) next = entry
      if (!next) return
      after = next.id
      yield next
    }
  }

  const scheduled = {
    ...store,
    // A sweep would wait in real time for the heartbeat of each write that is waiting for its turn.
    sweep: undefined,
    read: scheduleMethod('read'),
    write,
    list: Object.assign(list, store.list),
    remove: scheduleMethod('remove', (id) => id),
    replaceHeader: store.replaceHeader && scheduleMethod('replaceHeader', (id) => id),
    copy: store.copy && scheduleMethod('copy', (from, to) => to),
  }
  return declareAllCapabilities(scheduled)
}

/**
 * Runs `clients` concurrently. Whenever all are waiting for a turn, `scheduler` chooses the one that continues. The
 * order therefore depends only on the seed, and not on disk or server latency.
 * @param {import('fast-check').Scheduler} scheduler
 * @param {((waitForTurn: (label: string) => Promise<void>) => Promise<void>)[]} clients
 * @param {{ clientIndex: number, turnIndex: number }} [stall] From that turn on, the client waits for all the others to
 *   finish. A random order rarely lets a whole operation fall between two steps of another.
 */
export async function runScheduledClients(scheduler, clients, stall) {
  const states = clients.map(() => ({ waiting: 0, turnCount: 0, isDone: false }))
  const stalledTurns = []
  let wake = () => {}
  const running = clients.map((client, index) => {
    const state = states[index]
    function waitForTurn(label) {
      state.waiting++
      const schedule = () => scheduler.schedule(Promise.resolve(), `client ${index}: ${label}`)
      const isStalled = index === stall?.clientIndex && state.turnCount++ >= stall.turnIndex
      const granted = isStalled ? new Promise((resolve) => stalledTurns.push(() => resolve(schedule()))) : schedule()
      wake()
      return granted.then(() => void state.waiting--)
    }
    return client(waitForTurn).finally(() => {
      state.isDone = true
      wake()
    })
  })
  const outcomes = Promise.allSettled(running)
  while (states.some(({ isDone }) => !isDone)) {
    const areAllWaiting = states.every(({ waiting, isDone }) => isDone || waiting > 0)
    if (areAllWaiting && scheduler.count() === 0) for (const resume of stalledTurns.splice(0)) resume()
    await (areAllWaiting ? scheduler.waitNext(1) : new Promise((resolve) => (wake = resolve)))
  }
  await outcomes
  await Promise.all(running)
}
