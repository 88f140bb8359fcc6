import FakeTimers from '@sinonjs/fake-timers'
import t from 'tap'
import { sleep } from '../../lib/abort.js'
import { httpStore } from '../../lib/stores/http.js'
import { RequestFailure, createNetworkError, parseRetryAfter } from '../../lib/stores/network/failures.js'
import { parseDuration } from '../../lib/durations.js'
import { isPermanentError } from '../../lib/retry.js'
import { NetworkPolicy } from '../../lib/stores/network/policy.js'
import { s3Store } from '../../lib/stores/s3.js'
import { createTimeout } from '../../lib/stores/shared/timeout.js'

const MINUTE = 60_000

function installFakeClock(t) {
  const clock = FakeTimers.install({ toFake: ['setTimeout', 'clearTimeout', 'performance'] })
  t.teardown(() => clock.uninstall())
  return clock
}

const createSystemFailure = (code) => () => createNetworkError('S3', Object.assign(new Error(code), { code }))
const createHttpFailure = (status, code) => () => new RequestFailure(`${status}`, { response: { status, code } })
const connectionReset = createSystemFailure('ECONNRESET')

/** Sends one request during an outage of `durationMs`. Returns its error, each attempt's time, and `elapsedMs`. */
async function simulateOutage(clock, policy, { durationMs = Infinity, failure = connectionReset, ...options } = {}) {
  const [start, attempts] = [clock.now, []]
  async function send() {
    attempts.push(clock.now - start)
    if (clock.now - start < durationMs) throw failure()
  }
  const outcome = policy.retry(send, options).catch((error) => error)
  await clock.runAllAsync()
  return { error: await outcome, attempts, elapsedMs: clock.now - start }
}

t.test('an outage shorter than retryFor is retried, with exponential backoff and jitter', async (t) => {
  const clock = installFakeClock(t)
  const runs = []
  for (let i = 0; i < 2; i++)
    runs.push(await simulateOutage(clock, new NetworkPolicy({ retryFor: '2m' }), { durationMs: 110_000 }))
  const [{ error, attempts }, other] = runs
  t.equal(error, undefined)
  const delays = attempts.slice(1).map((time, i) => time - attempts[i])
  t.ok(delays[0] <= 100 && delays.slice(6).every((delay) => delay >= 2499 && delay <= 5000), 'they grow to 5 s')
  t.notSame(other.attempts, attempts)
})

t.test('the retryFor budget is shared within one outage, and reset for the next', async (t) => {
  const clock = installFakeClock(t)
  const policy = new NetworkPolicy({ retryFor: 2 * MINUTE })
  const first = await simulateOutage(clock, policy)
  t.match(first.error, { code: 'STORE_FAILED', message: /ECONNRESET.*Stopped retrying after 2 minutes/ })
  t.ok(isPermanentError(first.error), 'an enclosing read does not retry it')
  t.ok(first.elapsedMs >= 2 * MINUTE && first.elapsedMs < 2 * MINUTE + 1000)
  t.equal((await simulateOutage(clock, policy)).attempts.length, 3, 'the next request gets only the default attempts')
  clock.tick(MINUTE)
  t.equal((await simulateOutage(clock, policy, { durationMs: MINUTE })).error, undefined, 'after an idle period')
  t.equal((await simulateOutage(clock, policy, { durationMs: 1.5 * MINUTE })).error, undefined, 'after a success')
})

t.test('without retryFor a request gets three attempts, and a timeout is not retried', async (t) => {
  const clock = installFakeClock(t)
  const { error, attempts, elapsedMs } = await simulateOutage(clock, new NetworkPolicy())
  t.same([attempts.length, elapsedMs <= 300, isPermanentError(error)], [3, true, false])
  const failure = () => new RequestFailure('No answer', { unresponsiveMs: 0 })
  t.equal((await simulateOutage(clock, new NetworkPolicy(), { failure })).attempts.length, 1)
  t.equal(
    (await simulateOutage(clock, new NetworkPolicy({ retryFor: '1m' }), { failure, durationMs: 9000 })).error,
    undefined,
  )
})

t.test('only transient failures are retried', async (t) => {
  const clock = installFakeClock(t)
  const isRetried = async (failure) =>
    (await simulateOutage(clock, new NetworkPolicy({ retryFor: '1m' }), { failure, durationMs: 9000 })).attempts
      .length > 1
  for (const failure of [
    ...['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH'].map(createSystemFailure),
    ...[429, 500, 502, 504].map((status) => createHttpFailure(status)),
    createHttpFailure(503, 'SlowDown'),
    createHttpFailure(409, 'ConditionalRequestConflict'),
    createHttpFailure(400, 'RequestTimeout'),
  ]) {
    t.ok(await isRetried(failure), `retried after ${failure().message}`)
  }
  for (const failure of [
    ...['DEPTH_ZERO_SELF_SIGNED_CERT', 'CERT_HAS_EXPIRED', 'ERR_TLS_CERT_ALTNAME_INVALID', 'EPROTO'].map(
      createSystemFailure,
    ),
    ...[400, 401, 403, 404, 407, 412, 501].map((status) => createHttpFailure(status)),
    () => new TypeError('A mistake of the caller'),
  ]) {
    t.notOk(await isRetried(failure), `not retried after ${failure().message}`)
  }
})

t.test('requireFirstResponse does not wait for a server that has never responded', async (t) => {
  const clock = installFakeClock(t)
  const policy = new NetworkPolicy({ retryFor: '2m', requireFirstResponse: true })
  t.equal((await simulateOutage(clock, policy)).attempts.length, 3)
  await simulateOutage(clock, policy, { failure: createHttpFailure(404) })
  t.equal((await simulateOutage(clock, policy, { durationMs: MINUTE })).error, undefined)
})

t.test('a signal ends the wait, and onWait is notified', async (t) => {
  const clock = installFakeClock(t)
  for (const option of ['signal', 'retrySignal']) {
    const [controller, waits] = [new AbortController(), []]
    setTimeout(() => controller.abort(), 20_000)
    const policy = new NetworkPolicy({ retryFor: '2m', onWait: (wait) => waits.push(wait?.msLeft) })
    const { error, elapsedMs } = await simulateOutage(clock, policy, { [option]: controller.signal })
    t.equal(elapsedMs, 20_000)
    if (option === 'signal') t.equal(error, controller.signal.reason)
    else t.match(error, { code: 'STORE_FAILED', message: /ECONNRESET/ })
    t.ok(waits[0] > 119_000 && waits.at(-1) === undefined)
  }
})

t.test('a rate limit is shared by all transfers', async (t) => {
  const clock = installFakeClock(t)
  const policy = new NetworkPolicy({ bytesPerSecond: 100_000 })
  async function transfer() {
    for (let sent = 0; sent < 500_000; sent += policy.sliceBytes) await policy.throttle(policy.sliceBytes)
  }
  await Promise.all([transfer(), transfer(), transfer(), clock.runAllAsync()])
  t.ok(clock.now >= 14_900 && clock.now <= 15_000, '1.5 MB take 15 s', { found: clock.now })
})

t.test('retryFor is milliseconds, or text with a unit', async (t) => {
  t.same(['0', '90s', '2M', ' 1.5 hours\r', '250ms'].map(parseDuration), [0, 90_000, 120_000, 5_400_000, 250])
  for (const open of [
    (retryFor) => httpStore('http://127.0.0.1/', { retryFor }),
    (retryFor) => s3Store({ send() {} }, { bucket: 'b', retryFor }),
  ]) {
    for (const invalidValue of ['30', '', 'soon', '-1s', '1h30m', -1, NaN, null])
      t.throws(() => open(invalidValue), /"retryFor" must be/)
  }
})

t.test('Retry-After delays every request, and one that is too long fails at once', async (t) => {
  const clock = installFakeClock(t)
  const createFailure = (retryAfterMs) => () => new RequestFailure('429', { response: { status: 429, retryAfterMs } })
  const policy = new NetworkPolicy({ retryFor: '1m' })
  let otherSentAt
  setTimeout(() => policy.retry(async () => (otherSentAt = clock.now)), 1000)
  const startTime = clock.now
  const { attempts } = await simulateOutage(clock, policy, { failure: createFailure(20_000), durationMs: 10_000 })
  t.same([attempts, otherSentAt - startTime], [[0, 20_000], 20_000])
  for (const retryFor of [0, '1m']) {
    const { error, attempts } = await simulateOutage(clock, new NetworkPolicy({ retryFor }), {
      failure: createFailure(2 * MINUTE),
    })
    t.same([attempts, isPermanentError(error)], [[0], true])
    t.match(error.message, /asks for a delay of 2 minutes.*retryFor/)
  }
})

t.test('Retry-After is seconds, or a date by the clock of the server', async (t) => {
  const date = 'Wed, 21 Oct 2015 07:28:00 GMT'
  t.same(
    [' 4 ', 'Wed, 21 Oct 2015 07:28:30 GMT', date, '0', '-1', 'soon', null].map((text) => parseRetryAfter(text, date)),
    [4000, 30_000, ...Array(5).fill(undefined)],
  )
})

t.test(
  'retryFor limits the wait for an unresponsive server, but not for a slow operation on a live server',
  async (t) => {
    const clock = installFakeClock(t)
    for (const [ping, expectedMs] of [
      [() => new Promise(() => {}), 10_000],
      [async () => {}, 5 * MINUTE],
    ]) {
      const networkPolicy = new NetworkPolicy({ retryFor: '10s' })
      const withTimeout = createTimeout('S3', 30_000, { networkPolicy, ping })
      const send = () => withTimeout(sleep(5 * MINUTE), { timeout: 10 * MINUTE })
      const startTime = clock.now
      const outcome = networkPolicy
        .retry(send)
        .then(undefined, (error) => error)
        .then((error) => [clock.now - startTime, error])
      await clock.runAllAsync()
      const [elapsedMs, error] = await outcome
      t.equal(elapsedMs, expectedMs)
      if (expectedMs < MINUTE) t.match(error.message, /^No response.*Stopped retrying after 10 seconds/)
      else t.equal(error, undefined)
    }
  },
)
