// The recipient's side: opens a link, plays or shows its file, and saves it.

import { createVault, httpStore, shareKeys } from 'chunkcrypt/browser'
import { removeFailure, showFailure } from './failures.js'
import { StallTimer, watchTransfer } from './stall-timer.js'
import { getElement, formatSize, createProgressStream, showStatus } from './status.js'

/** @import { Vault } from 'chunkcrypt/browser' */

const RETRY_MS = 2000
const SKIP_SECONDS = 10

/** @type {Record<string, 'video' | 'audio' | 'img' | undefined>} */
const ELEMENTS = { video: 'video', audio: 'audio', image: 'img' }

const DAMAGED = 'The file is damaged on the server. Ask the sender to share it again.'
const MISTYPED = 'The link is cut short or mistyped. Ask for it again.'
const CONNECTION_LOST = 'The connection to the server was lost. Reconnecting…'
const CANNOT_SHOW = 'This browser cannot show the file. Save it instead.'

/**
 * The library's own messages are written for developers.
 * @type {Record<string, string | undefined>}
 */
const ERROR_MESSAGES = {
  NOT_FOUND: 'There is no file for this link. It may have been removed.',
  WRONG_KEY: 'Wrong key: this link does not open the file. Ask for it again.',
  INVALID_KEY: MISTYPED,
  INVALID_ID: MISTYPED,
  STORE_FAILED: 'The connection to the server was lost. Press Save again when it is back.',
  NOT_A_CONTAINER: DAMAGED,
  HEADER_DAMAGED: DAMAGED,
  CHUNK_DAMAGED: DAMAGED,
  END_DAMAGED: DAMAGED,
  TRUNCATED: DAMAGED,
}

/** @param {any} error */
function getUserMessage(error) {
  const message = ERROR_MESSAGES[error?.code]
  if (!message) console.error(error)
  return message ?? 'The file cannot be opened. Reload the page to try again.'
}

/**
 * Reads the file's name, type and size. Retries every RETRY_MS while the server is unreachable.
 * @param {Vault} vault
 * @param {string} id
 */
async function fetchFileInfo(vault, id) {
  for (;;) {
    try {
      const { metadata, size } = await vault.stat(id)
      return { name: metadata.name ?? 'file', type: metadata.type ?? '', size }
    } catch (error) {
      if (/** @type {{ code?: string }} */ (error).code !== 'STORE_FAILED') throw error
      showStatus(CONNECTION_LOST)
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
    }
  }
}

/**
 * A media element stays in its error state until its source is reloaded.
 * @param {HTMLMediaElement | HTMLImageElement} element
 * @param {number} skippedSeconds
 */
function reloadElement(element, skippedSeconds) {
  showStatus('')
  getElement('skip').hidden = true
  if (element instanceof HTMLImageElement) return element.setAttribute('src', element.src)
  const time = element.currentTime + skippedSeconds
  element.load()
  element.currentTime = time
  if (element.autoplay) element.play().catch(() => {})
}

/**
 * The service worker reports a failure only after its timeouts and retries.
 * @param {HTMLMediaElement | HTMLImageElement} element
 */
function watchForStalls(element) {
  const timer = new StallTimer()
  timer.restart()
  for (const type of ['loadstart', 'waiting', 'seeking']) element.addEventListener(type, () => timer.restart())
  for (const type of ['load', 'loadedmetadata', 'canplay', 'playing', 'seeked', 'error']) {
    element.addEventListener(type, () => timer.stop())
  }
  return timer
}

/**
 * A browser reports network errors, corruption and unsupported formats identically. The service worker broadcasts the
 * error code.
 * @param {HTMLMediaElement | HTMLImageElement} element
 * @param {Vault} vault
 * @param {string} id
 */
function watchForFailures(element, vault, id) {
  /** @type {string | undefined} The code of the service worker's last failure since the element was loaded. */
  let code
  const stallTimer = watchForStalls(element)

  /** @param {number} skippedSeconds */
  function recoverPlayback(skippedSeconds) {
    code = undefined
    reloadElement(element, skippedSeconds)
  }

  // The page does not wait for the element's `error` event, because Chromium first retries for 30 seconds or more.
  new BroadcastChannel('failures').onmessage = ({ data }) => {
    if (data.id !== id || code === data.code) return
    code = data.code
    stallTimer.stop()
    if (code === 'STORE_FAILED') {
      showStatus(CONNECTION_LOST)
      fetchFileInfo(vault, id).then(
        () => recoverPlayback(0),
        (error) => showStatus(getUserMessage(error)),
      )
    } else {
      const message = getUserMessage({ code })
      showStatus(message)
      getElement('skip').hidden = !(message === DAMAGED && 'duration' in element && element.duration > 0)
    }
  }
  element.onerror = () => code || showStatus(CANNOT_SHOW)
  // An element that was playing when it failed resumes playback when it is reloaded.
  element.onplay = () => Object.assign(element, { autoplay: true })
  element.onpause = () => Object.assign(element, { autoplay: Boolean('error' in element && element.error) })
  getElement('skip').onclick = () => recoverPlayback(SKIP_SECONDS)
}

/**
 * @param {Vault} vault
 * @param {string} id
 * @param {{ name: string, size: number }} file
 * @param {() => void} onProgress
 */
async function saveFile(vault, id, { name, size }, onProgress) {
  // A Response hides the error of its body stream, which distinguishes a network failure from corruption.
  const { readable, writable } = createProgressStream('Decrypting…', size, onProgress)
  const [piped, collected] = await Promise.allSettled([
    vault.createReadStream(id).pipeTo(writable),
    // The Blob gets no real type, because a blob: URL has this page's origin, and a page in it could run script.
    new Response(readable, { headers: { 'Content-Type': 'application/octet-stream' } }).blob(),
  ])
  showStatus('')
  if (piped.status === 'rejected') throw piped.reason
  if (collected.status === 'rejected') throw collected.reason
  const href = URL.createObjectURL(collected.value)
  Object.assign(document.createElement('a'), { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/**
 * @param {string} id
 * @param {string} key
 */
async function showFile(id, key) {
  showStatus('Opening…')
  const vault = createVault({ store: httpStore('/files/'), key })
  const { name, type, size } = await watchTransfer(() => fetchFileInfo(vault, id))
  getElement('name').textContent = name
  getElement('size').textContent = formatSize(size)
  getElement('save').onclick = async () => {
    getElement('save').disabled = true
    removeFailure(name)
    await watchTransfer((onProgress) => saveFile(vault, id, { name, size }, onProgress)).catch((error) =>
      showFailure(name, `Nothing was saved. ${getUserMessage(error)}`),
    )
    getElement('save').disabled = false
  }
  getElement('view').hidden = false
  showStatus('')

  const tag = ELEMENTS[type.split('/')[0]]
  if (!tag) return
  try {
    await watchTransfer(() => navigator.serviceWorker.register('/service-worker.js'))
    await shareKeys((requestedId) => (requestedId === id ? { key } : undefined))
  } catch (error) {
    // Some private windows have no service workers. Saving does not need one.
    console.error(error)
    return showStatus(CANNOT_SHOW)
  }
  const element = Object.assign(document.createElement(tag), { alt: name, controls: true })
  watchForFailures(element, vault, id)
  element.src = `/media/${encodeURIComponent(id)}`
  getElement('player').append(element)
}

/** @param {string} fragment The part of a link after its "#". */
export function showRecipient(fragment) {
  const { id, key } = Object.fromEntries(new URLSearchParams(fragment))
  if (id && key) showFile(id, key).catch((error) => showStatus(getUserMessage(error)))
  else showStatus(MISTYPED)
}
