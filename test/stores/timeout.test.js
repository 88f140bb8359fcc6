import FakeTimers from '@sinonjs/fake-timers'
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { createTimeout } from '../../lib/stores/shared/timeout.js'

/** Installs a fake clock, and returns a function that advances it by `ms`. */
function installFakeClock(t) {
  const clock = FakeTimers.install({ toFake: ['setTimeout', 'clearTimeout', 'performance'] })
  t.teardown(() => clock.uninstall())
  return async (ms) => {
    await nextTurn()
    clock.tick(ms)
    await nextTurn()
  }
}

/** Starts a request whose `progress` and `respond` the test calls. */
function startRequest(withTimeout, options) {
  const request = { outcome: 'waiting' }
  withTimeout((progress) => new Promise((respond) => Object.assign(request, { progress, respond })), options).then(
    () => (request.outcome = 'completed'),
    (error) => (request.outcome = error.code),
  )
  return request
}

t.test('progress resets the idle timeout', async (t) => {
  const advanceClock = installFakeClock(t)
  const request = startRequest(createTimeout('S3', 100))
  for (let i = 0; i < 10; i++) await advanceClock(90).then(request.progress)
  await advanceClock(99)
  t.equal(request.outcome, 'waiting')
  await advanceClock(1)
  t.equal(request.outcome, 'STORE_FAILED')
})

t.test('queued requests do not time out while earlier requests complete', async (t) => {
  const advanceClock = installFakeClock(t)
  const withTimeout = createTimeout('S3', 100)
  const queue = Array.from({ length: 10 }, () => startRequest(withTimeout))
  for (const request of queue) await advanceClock(90).then(request.respond)
  await advanceClock(0)
  t.same(new Set(queue.map(({ outcome }) => outcome)), new Set(['completed']))
})

t.test('later requests do not reset the timeout of a stalled one', async (t) => {
  const advanceClock = installFakeClock(t)
  const withTimeout = createTimeout('S3', 100)
  const [stalled, longTimeout] = [startRequest(withTimeout), startRequest(withTimeout, { timeout: 500 })]
  for (let i = 0; i < 2; i++) await advanceClock(50).then(startRequest(withTimeout).respond)
  t.same([stalled.outcome, longTimeout.outcome], ['STORE_FAILED', 'waiting'])
})
