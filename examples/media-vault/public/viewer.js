// Displays one file, or the reason why it cannot be displayed.

import { drawActivity } from './activity.js'
import { getElement, createElement, fetchOrThrow, showMessage, SERVER_DOWN, getMediaUrl } from './page.js'
import { loadTextPreview } from './text.js'

/** @import { Read } from '../meter.js' */
/** @import { Entry } from './page.js' */

const POLL_MS = 400
const NO_PREVIEW = 'There is no preview for this kind of file.'

/** @type {{ file: Entry, view: string, addReads: (reads: Read[]) => void } | undefined} */
let current

export const getCurrentFile = () => current?.file

/** @param {Entry} file */
export function getMediaKind({ type }) {
  if (type === 'application/pdf') return 'pdf'
  const [family] = type.split('/')
  if (['video', 'audio', 'image', 'text'].includes(family)) return family
  return /[/+](json|xml|yaml|javascript|sql|x-sh|x-shellscript)$/.test(type) ? 'text' : 'file'
}

/** Fetches the reads since the previous poll, which also detects whether the server is running. */
async function pollReads() {
  const polled = current
  /** @type {Read[]} */
  const reads = await (await fetchOrThrow(`/api/reads/${polled?.view}`, { method: 'POST' })).json()
  if (getElement('problem').textContent === SERVER_DOWN) showMessage('problem')
  if (!current || current !== polled || reads.length === 0) return
  current.addReads(reads)
  const failure = reads.find(({ error }) => error)
  if (failure) showMessage('fault', `The server could not decrypt this file. ${failure.error}`)
}

setInterval(() => document.hidden || pollReads().catch(({ message }) => showMessage('problem', message)), POLL_MS)

/**
 * A browser reports the same error for an unsupported format, a corrupt file and a network failure.
 * @param {Entry} file
 * @param {boolean} hasLoaded Whether any of the media was loaded.
 */
async function explainFailure(file, hasLoaded) {
  let reason = hasLoaded
    ? 'Playback broke off. Choose the file again to retry.'
    : 'This browser cannot show this format. You can still download the file.'
  try {
    if ((await fetch(getMediaUrl(file), { method: 'HEAD' })).status === 404) reason = 'This file has been deleted.'
    await pollReads()
  } catch {
    reason = 'The connection to the server was lost. Choose the file again when it is back.'
  }
  if (getCurrentFile() === file && !getElement('fault').textContent) showMessage('fault', reason)
}

/**
 * @param {Entry} file
 * @param {string} src
 */
function createPreview(file, src) {
  const kind = getMediaKind(file)
  if (file.error) return createElement('p', {}, 'This file cannot be opened.')
  if (kind === 'video' || kind === 'audio') {
    const player = createElement(kind, { src, controls: true, preload: 'metadata' })
    player.onerror = () => explainFailure(file, player.readyState > 0)
    return player
  }
  if (kind === 'image') return createElement('img', { src, alt: file.name, onerror: () => explainFailure(file, false) })
  if (kind === 'pdf') return createElement('iframe', { src, title: file.name })
  const note = createElement('p', {}, file.size === 0 ? 'This file is empty.' : NO_PREVIEW)
  // A browser knows no type for many text files, such as logs, so the content of such a file decides.
  if (file.size > 0 && (kind === 'text' || !file.type)) {
    note.textContent = 'Opening…'
    loadTextPreview(src, file.size).then(
      (preview) => note.replaceWith(preview ?? createElement('p', {}, NO_PREVIEW)),
      () => {
        note.textContent = 'This file cannot be shown.'
        explainFailure(file, false)
      },
    )
  }
  return note
}

/** On a phone the list is below the viewer, which is then out of sight when a file is chosen. */
export function scrollToViewer() {
  const { top, bottom } = getElement('viewer').getBoundingClientRect()
  if (top < 0 || bottom > innerHeight) getElement('viewer').scrollIntoView({ block: 'start' })
}

/** @param {string} name The new name of the displayed file. */
export function showName(name) {
  if (current) current.file.name = name
  getElement('title').textContent = name
  getElement('download').setAttribute('download', name)
}

/**
 * Synchronous, so that the buttons always act on the displayed file.
 * @param {Entry | undefined} file
 */
export function showFile(file) {
  // A media element that is only removed from the DOM keeps its connection open.
  const player = /** @type {HTMLMediaElement | null} */ (document.querySelector('video, audio'))
  player?.removeAttribute('src')
  player?.load()
  current = undefined
  getElement('viewer').hidden = !file
  getElement('activity').hidden = !file?.size || Boolean(file.error)
  if (!file) return

  const view = crypto.randomUUID()
  const src = `${getMediaUrl(file)}?view=${view}`
  current = { file, view, addReads: drawActivity(src, file.size) }
  showName(file.name)
  showMessage('fault', file.error)
  getElement('download').setAttribute('href', src)
  getElement('download').hidden = getElement('rename').hidden = Boolean(file.error)
  getElement('stage').replaceChildren(createPreview(file, src))
}
