// The sender's side: encrypts a file under a new key, uploads it, and makes its link.

import { createEncryptStream, generateKey } from 'chunkcrypt/browser'
import { removeFailure, showFailure } from './failures.js'
import { MAX_FILE_BYTES } from './limit.js'
import { addLink, retireLatestLink, showLinks } from './links.js'
import { watchTransfer } from './stall-timer.js'
import { getElement, formatSize, createProgressStream, showStatus } from './status.js'

/**
 * Uploads with XMLHttpRequest, because fetch does not report an upload's progress.
 * @param {Blob} body
 * @param {(fraction: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<{ id: string }>}
 */
function postBlob(body, onProgress, signal) {
  signal.throwIfAborted()
  onProgress(0)
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest()
    signal.onabort = () => request.abort()
    request.upload.onprogress = ({ loaded }) => onProgress(loaded / body.size)
    request.onloadend = () => {
      if (request.status === 201) return resolve(JSON.parse(request.responseText))
      const cause = request.status ? `the server answered ${request.status}` : 'the server cannot be reached'
      reject(new Error(`${cause}. Choose the file again to retry.`))
    }
    request.open('POST', '/files')
    request.setRequestHeader('Content-Type', 'application/octet-stream')
    request.send(body)
  })
}

/**
 * @param {File} file
 * @param {AbortSignal} signal
 */
async function uploadFile(file, signal) {
  const { name, size } = file
  const key = generateKey()
  const sealed = file
    .stream()
    .pipeThrough(createProgressStream(`Encrypting ${name}…`, size), { signal })
    .pipeThrough(createEncryptStream({ key, metadata: { name, type: file.type || undefined }, signal }))
  // A browser keeps a large Blob on disk, so the file never has to fit in memory.
  const body = await new Response(sealed).blob().catch(() => {
    throw new Error('it cannot be read, or the disk has no room for its encrypted copy.')
  })
  const { id } = await watchTransfer((onProgress) => {
    /** @param {number} fraction */
    function showProgress(fraction) {
      showStatus(`Uploading ${name}…`, fraction)
      onProgress()
    }
    return postBlob(body, showProgress, signal)
  })
  // A browser never sends the fragment.
  const url = new URL(`/#${new URLSearchParams({ id, key: key.export() })}`, location.href).href
  showStatus('')
  addLink({ url, name, size, made: Date.now() })
}

/** @type {File[]} Uploads run one at a time. The first file is in progress. */
const queue = []

function renderQueue() {
  const waitingNames = queue.slice(1).map(({ name }) => name)
  if (queue.length === 0 && document.activeElement === getElement('cancel')) getElement('file').focus()
  getElement('queue').hidden = queue.length === 0
  getElement('queued').textContent = waitingNames.length > 0 ? `Next: ${waitingNames.join(', ')}` : ''
}

async function uploadQueuedFiles() {
  retireLatestLink()
  while (queue.length > 0) {
    const [file] = queue
    const controller = new AbortController()
    // The second click of a double click would cancel the next file.
    getElement('cancel').onclick = (/** @type {MouseEvent} */ { detail }) => detail > 1 || controller.abort()
    await uploadFile(file, controller.signal).catch((error) => {
      showStatus('')
      const reason = controller.signal.aborted ? 'the upload was cancelled.' : error.message
      showFailure(file.name, `${file.name} was not shared: ${reason}`)
    })
    queue.shift()
    renderQueue()
  }
}

/** @param {File} file */
function enqueueFile(file) {
  const { name, size } = file
  removeFailure(name)
  if (size > MAX_FILE_BYTES) {
    return showFailure(
      name,
      `${name} has ${formatSize(size)}, which is over the limit of ${formatSize(MAX_FILE_BYTES)}.`,
    )
  }
  queue.push(file)
  renderQueue()
  if (queue.length === 1) uploadQueuedFiles()
}

export function showSender() {
  getElement('file').onchange = () => {
    const [file] = getElement('file').files
    // Reset the input, so that the same file can be selected again.
    getElement('file').value = ''
    if (file) enqueueFile(file)
  }
  addEventListener('beforeunload', (event) => {
    if (queue.length > 0) event.preventDefault()
  })
  getElement('limit').textContent = `Up to ${formatSize(MAX_FILE_BYTES)}`
  getElement('upload').hidden = false
  showLinks()
}
