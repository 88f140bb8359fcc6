// All CLI output: results, warnings, JSON and the progress bar.

import { writeFileSync } from 'node:fs'
import ms from 'ms'
import { escapeControls } from '../errors.js'
import { isTerminalDescriptor } from '../fs/descriptors.js'
import { checkStdoutOpen } from './inherited-descriptors.js'
import { exitWithSignal, onInterrupt } from './signals.js'

/** @import { CommonFlags } from './flags.js' */

/** @type {Map<string, NodeJS.WriteStream>} */
const standardStreamByName = new Map()

/**
 * `process.stdout` is reliable only for a pipe, a stream socket or a terminal. For a file it ignores a short write, as
 * on a full disk, and for a block device it discards all data.
 * @returns {NodeJS.WriteStream}
 */
function openStdout() {
  if ('unref' in process.stdout) return process.stdout
  const { Writable } = process.getBuiltinModule('node:stream')
  const stream = new Writable({
    write(bytes, _encoding, callback) {
      try {
        writeFileSync(1, bytes)
      } catch (error) {
        return callback(/** @type {Error} */ (error))
      }
      callback()
    },
  })
  return /** @type {NodeJS.WriteStream} */ (stream)
}

/** @param {NodeJS.ErrnoException} error */
function exitOnStdoutError(error) {
  if (error.code === 'EPIPE') exitWithSignal('SIGPIPE')
  printStatus(`chunkcrypt: Cannot write to standard output: ${error.message}`)
  process.exit(1)
}

/**
 * Returns the stream with an error handler attached. EPIPE, as after `head` exits, terminates the process silently.
 * @param {'stdout' | 'stderr'} name
 * @returns {NodeJS.WriteStream}
 */
export const getStandardStream = (name) =>
  standardStreamByName.getOrInsertComputed(name, () =>
    name === 'stdout' ? openStdout().on('error', exitOnStdoutError) : process.stderr.on('error', () => {}),
  )

const SECRET_KEY_PATTERN = /(CC(?:KEY|PRIV|PRIVPQ)1|AGE-SECRET-KEY-(?:PQ-)?1)\w{20,}/gi
/** The line breaks of an SSH key may have been escaped with a backslash. */
const SSH_KEY_PATTERN = /(-----BEGIN [A-Z ]*PRIVATE KEY-----)[\w+/=\s\\]{20,}[\w+/=]/g

/**
 * Redacts secret keys that were passed in the wrong argument, keeping only the prefix that identifies the key type.
 * @param {string} text
 * @returns {string}
 */
export const redactSecretKeys = (text) => text.replace(SECRET_KEY_PATTERN, '$1...').replace(SSH_KEY_PATTERN, '$1...')

/**
 * Returns `text` as a single line with control characters escaped and secret keys redacted.
 * @param {string} text
 * @returns {string}
 */
export const sanitizeText = (text) => escapeControls(redactSecretKeys(text))

/**
 * Quotes a name for a message. `print` and `printStatus` sanitize it.
 * @param {string} name
 */
export const quote = (name) => JSON.stringify(name)

let isStatusLineVisible = false
let isPromptVisible = false

/**
 * Overwrites the last terminal line on standard error. `writeLine` clears it before any other output.
 * @param {string} status Sanitized text that fits the terminal width. An empty string clears the line.
 */
function renderStatusLine(status) {
  if (isPromptVisible) return
  if (status || isStatusLineVisible) getStandardStream('stderr').write(`\r${status}\x1b[K`)
  isStatusLineVisible = status !== ''
}

/**
 * Hides the status line while `prompt` runs.
 * @template Result
 * @param {() => Promise<Result>} prompt
 * @returns {Promise<Result>}
 */
export function withoutStatusLine(prompt) {
  renderStatusLine('')
  isPromptVisible = true
  return prompt().finally(() => (isPromptVisible = false))
}

/** Replaces the progress bar while non-empty. */
let notice = ''

/**
 * Shows on a terminal why progress has stalled, until called again without `text`.
 * @param {string} [text]
 */
export function showNotice(text = '') {
  if (!isTerminalDescriptor(2)) return
  notice = sanitizeText(text).slice(0, (getStandardStream('stderr').columns || 80) - 1)
  renderStatusLine(notice)
}

/** @type {(name: 'stdout' | 'stderr', line: string) => void} */
function writeLine(name, line) {
  renderStatusLine('')
  getStandardStream(name).write(`${sanitizeText(line)}\n`)
}

/**
 * Writes a line of a command's result to standard output.
 * @param {string} line
 */
export const print = (line) => writeLine('stdout', line)

/**
 * Writes a diagnostic line to standard error.
 * @param {string} line
 */
export const printStatus = (line) => writeLine('stderr', line)

/** @param {string} message */
export const warn = (message) => printStatus(`chunkcrypt: warning: ${message}`)

let stdoutHasData = false

/**
 * Reserves standard output for data. Subsequent JSON goes to standard error.
 * @param {{ mustBeOpen?: boolean }} [options]
 */
export function reserveStdout({ mustBeOpen = true } = {}) {
  stdoutHasData = true
  if (mustBeOpen) checkStdoutOpen()
}

/**
 * Writes one JSON object as one line.
 * @param {object} value
 */
export const printJson = (value) => (stdoutHasData ? printStatus : print)(JSON.stringify(value))

/**
 * @param {number} bytes
 * @returns {string}
 */
export function formatSize(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return power === 0 ? `${Math.round(bytes)} B` : `${(bytes / 1024 ** power).toFixed(1)} ${' KMGTP'[power]}iB`
}

/** @typedef {{ done: number, total?: number, files?: number }} Progress `done` and `total` count bytes. */

/** Also the delay before the first draw, so a shorter job shows no progress bar. */
const REDRAW_INTERVAL_MS = 200

/** @type {(milliseconds: number) => string} */
export const formatDuration = (milliseconds) => ms(milliseconds, { long: true })

/**
 * @param {string} name
 * @param {Progress} progress
 * @param {number} seconds
 * @returns {string} Truncated to the terminal width.
 */
function formatProgressLine(name, { done, total, files }, seconds) {
  const rate = done / seconds
  const width = (getStandardStream('stderr').columns || 80) - 1
  const label = [...sanitizeText(name)].slice(-16).join('')
  if (!total) {
    const counts = [
      files !== undefined && `${files} ${files === 1 ? 'file' : 'files'}`,
      (done > 0 || files === undefined) && formatSize(done),
    ]
    return [label, ...counts, done > 0 && `${formatSize(rate)}/s`].filter(Boolean).join('  ').slice(0, width)
  }
  const remainingTime = done > 0 ? formatDuration(Math.max(1, Math.ceil((total - done) / rate)) * 1000) : '?'
  const statistics = `${String(Math.floor((done / total) * 100)).padStart(3)}%  ${formatSize(rate)}/s  ${remainingTime} left`
  // A character of the name may be two columns wide.
  const barWidth = Math.max(0, Math.min(30, width - 2 * label.length - 40))
  const bar = '#'.repeat(Math.round(Math.min(1, done / total) * barWidth)).padEnd(barWidth, '-')
  return `${label} [${bar}] ${statistics}`.slice(0, width)
}

/** @type {import('../stores/network/policy.js').UploadCounts} Updated by the uploads of every address. */
export const uploadCounts = { collectedBytes: 0, sentBytes: 0 }

/**
 * Runs `job` with a progress bar and a summary line, both only on a terminal.
 * @template Result
 * @param {{ name: string, summary?: string, flags: CommonFlags, hideProgressBar?: boolean }} options `summary` is the
 *   prefix of the summary line, which reports the result's `size`. Without it, no line is printed.
 * @param {(onProgress: ((progress: Progress) => void) | undefined) => Promise<Result>} job
 * @returns {Promise<Result>}
 */
export async function withProgress({ name, summary, flags, hideProgressBar }, job) {
  if (flags.quiet || flags.json || !isTerminalDescriptor(2)) return job(undefined)
  const startTime = performance.now()
  const getElapsedSeconds = () => (performance.now() - startTime) / 1000
  /** @type {Progress} */
  let latestProgress = { done: 0 }
  let drawnProgress = latestProgress
  const initialCounts = { ...uploadCounts }
  let drawnBytes = 0
  function redraw() {
    // A job counts its input, which an upload reads many parts ahead. So that count is scaled by the fraction sent.
    const collectedBytes = uploadCounts.collectedBytes - initialCounts.collectedBytes
    const sentFraction = collectedBytes > 0 ? (uploadCounts.sentBytes - initialCounts.sentBytes) / collectedBytes : 1
    const done = Math.max(drawnBytes, Math.floor(latestProgress.done * Math.min(1, sentFraction)))
    // A stalled pipe may be waiting for another program's prompt, which a redraw would overwrite.
    if (latestProgress === drawnProgress && done === drawnBytes) return
    drawnProgress = latestProgress
    drawnBytes = done
    renderStatusLine(notice || formatProgressLine(name, { ...latestProgress, done }, getElapsedSeconds()))
  }
  const timer = hideProgressBar ? undefined : setInterval(redraw, REDRAW_INTERVAL_MS)
  function stopProgressBar() {
    clearInterval(timer)
    renderStatusLine('')
  }
  const unregister = onInterrupt(stopProgressBar)
  const result = await job((progress) => (latestProgress = { ...progress })).finally(() => {
    unregister()
    stopProgressBar()
  })
  if (summary) {
    const { size } = /** @type {{ size: number }} */ (result)
    printStatus(
      `${summary}: ${formatSize(size)} in ${getElapsedSeconds().toFixed(2)} s (${formatSize(size / getElapsedSeconds())}/s)`,
    )
  }
  return result
}
