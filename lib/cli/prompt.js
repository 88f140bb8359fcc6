// Password prompts. As in ssh, the terminal stays in its own mode with only echo disabled, so the user's erase, kill and
// job control keys work whatever $TERM is, and a concurrent prompt of another program is not disturbed.

import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { ReadStream } from 'node:tty'
import { decodeText } from '../bytes.js'
import { hasCode, UsageError } from './failures.js'
import { exitWithSignal, onInterrupt } from './signals.js'
import { sanitizeText, withoutStatusLine } from './terminal.js'
import { getProcessGroups, runStty, withPromptLock } from './tty.js'

/** @typedef {{ readLine: (prompt: string) => Promise<string>, close: () => void }} LineReader */

const [INPUT_PATH, OUTPUT_PATH] =
  process.platform === 'win32' ? ['\\\\.\\CONIN$', '\\\\.\\CONOUT$'] : ['/dev/tty', '/dev/tty']
const READ_INTERVAL_MS = 10
const ECHO_CHECK_INTERVAL_MS = 100
/** In canonical mode the kernel silently truncates a line to this many bytes. */
const MAX_LINE_BYTES = process.platform === 'linux' ? 4095 : 1023
const [LINE_FEED, CARRIAGE_RETURN] = [10, 13]

/**
 * @param {number} fd Non-blocking, so that signal handlers run during a prompt.
 * @returns {number | null | undefined} Null at end of file, and undefined if no input is available.
 */
function readByte(fd) {
  const buffer = new Uint8Array(1)
  try {
    return readSync(fd, buffer) ? buffer[0] : null
  } catch (error) {
    if (!hasCode(error, 'EAGAIN', 'EINTR')) throw error
  }
}

/**
 * Reads lines that the terminal driver edits. Echo is checked periodically, because a shell enables it when it resumes
 * a job, and so does another program when its prompt ends.
 * @param {number} outputFd
 * @returns {LineReader}
 */
function createCanonicalReader(outputFd) {
  const inputFd = openSync(INPUT_PATH, constants.O_RDONLY | constants.O_NONBLOCK)
  let mustRestoreEcho = false

  /** @returns {boolean} Whether echo was enabled. */
  function disableEcho() {
    const settings = runStty('-a')?.split(/[\s;]+/)
    if (!settings?.includes('echo')) return false
    mustRestoreEcho = true
    // Earlier input was displayed, so it is discarded. An incomplete line is readable only in non-canonical mode.
    if (runStty('-echo', '-icanon') === undefined) throw new UsageError('Cannot disable echo on the terminal.')
    while (typeof readByte(inputFd) === 'number');
    if (settings.includes('icanon')) runStty('icanon')
    return true
  }
  function restoreEcho() {
    if (mustRestoreEcho) runStty('echo')
    mustRestoreEcho = false
  }
  function suspend() {
    // If a parent process stopped first, the shell already owns the terminal.
    const { processGroup, foregroundGroup } = getProcessGroups()
    if (processGroup === foregroundGroup) restoreEcho()
    process.off('SIGTSTP', suspend).kill(process.pid, 'SIGTSTP')
    process.on('SIGTSTP', suspend)
  }
  process.on('SIGTSTP', suspend)

  /** @param {string} prompt */
  async function readLine(prompt) {
    /** @type {number[]} */
    const bytes = []
    disableEcho()
    writeSync(outputFd, prompt)
    for (let echoCheckTime = performance.now(); ;) {
      const byte = readByte(inputFd)
      if (byte === null || byte === LINE_FEED || byte === CARRIAGE_RETURN) break
      if (byte !== undefined) {
        bytes.push(byte)
        continue
      }
      await sleep(READ_INTERVAL_MS)
      if (performance.now() - echoCheckTime < ECHO_CHECK_INTERVAL_MS) continue
      if (disableEcho()) {
        bytes.length = 0
        writeSync(outputFd, `\r${prompt}`)
      }
      echoCheckTime = performance.now()
    }
    if (bytes.length < MAX_LINE_BYTES) return decodeText(Uint8Array.from(bytes))
    throw new UsageError(`A terminal truncates a line at ${MAX_LINE_BYTES} bytes. Put this password in a file.`)
  }

  return {
    readLine,
    close() {
      restoreEcho()
      process.off('SIGTSTP', suspend)
      closeSync(inputFd)
    },
  }
}

/**
 * Reads lines in raw mode, which is all that Node offers on a system without `stty`, such as Windows.
 * @param {number} outputFd
 * @returns {LineReader}
 */
function createRawReader(outputFd) {
  const input = new ReadStream(openSync(INPUT_PATH, 'r+'))
  // With TERM=dumb, readline would treat the erase key as text.
  if (process.env.TERM === 'dumb') process.env.TERM = 'unknown'
  const readline = createInterface({ input, terminal: true, historySize: 0 })
  const lines = readline.on('SIGINT', () => exitWithSignal('SIGINT'))[Symbol.asyncIterator]()
  return {
    async readLine(prompt) {
      writeSync(outputFd, prompt)
      return (await lines.next()).value ?? ''
    },
    close() {
      readline.close()
      input.destroy()
    },
  }
}

/**
 * @param {number} outputFd
 * @param {string[]} labels
 * @returns {Promise<string[]>} One line for each label, up to the first empty one.
 */
async function readLines(outputFd, labels) {
  const reader = runStty('-a') === undefined ? createRawReader(outputFd) : createCanonicalReader(outputFd)
  const unregister = onInterrupt(() => {
    reader.close()
    writeSync(outputFd, '\n')
  })
  try {
    /** @type {string[]} */
    const lines = []
    for (const label of labels) {
      lines.push(await reader.readLine(`${sanitizeText(label)}: `).finally(() => writeSync(outputFd, '\n')))
      if (lines.includes('')) break
    }
    return lines
  } finally {
    unregister()
    reader.close()
  }
}

/**
 * Prompts on the controlling terminal, because standard input may carry the data.
 * @param {{ label?: string, confirm?: boolean, alternative?: string }} options `alternative` is the flag to suggest if
 *   there is no terminal.
 * @returns {Promise<string>}
 */
export async function readPasswordFromTerminal({
  label = 'Password',
  confirm = false,
  alternative = '--password-file or CHUNKCRYPT_PASSWORD',
}) {
  /** @type {number} */
  let outputFd
  try {
    outputFd = openSync(OUTPUT_PATH, 'r+')
  } catch {
    throw new UsageError(`There is no terminal to ask for a password on. Use ${alternative}.`)
  }
  const labels = confirm ? [label, `${label} again`] : [label]
  const [text, confirmation = text] = await withPromptLock(() =>
    withoutStatusLine(() => readLines(outputFd, labels)),
  ).finally(() => closeSync(outputFd))
  if (text === '') throw new UsageError('The password is empty. Nothing was done.')
  if (confirmation !== text) throw new UsageError('The passwords differ. Nothing was done.')
  return text
}
