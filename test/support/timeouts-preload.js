// Loaded into the CLI with --import. It multiplies by ten each duration that is measured with `performance.now()`, such
// as --retry-for and the minimum wait for a response, and the timeout for aborting uploads after a signal.

const FACTOR = 10
/** The value in lib/cli/signals.js. */
const ABORT_TIMEOUT_MS = 3000

const now = performance.now.bind(performance)
performance.now = () => now() / FACTOR

globalThis.setTimeout = new Proxy(setTimeout, {
  apply: (original, _, [callback, delayMs, ...rest]) =>
    original(callback, delayMs === ABORT_TIMEOUT_MS ? FACTOR * delayMs : delayMs, ...rest),
})
