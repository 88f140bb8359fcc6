// The uploads that this page sends. Each holds a Web Lock named after its file's fingerprint, which other tabs can query.

import { computeFileFingerprint } from './fingerprint.js'
import { formatSize, sleep, showMessage } from './page.js'
import { addQueueRecord } from './queue-records.js'
import { announceStored, chooseFiles, RETRY_MS, tus, UploadRow, urlStorage } from './upload-row.js'

/** @typedef {'waiting' | 'sending' | 'paused' | 'failed' | 'ended'} State */

/** A browser has six connections to a server, and the player needs some of them. */
const MAX_CONCURRENT_UPLOADS = 2
/** An upload retries network errors indefinitely, but fails after this many error responses. */
const MAX_SERVER_ERRORS = 8
const UNREADABLE = 'The file cannot be read. If it has changed or moved, choose it again.'

/** @type {Map<string, Job>} By the fingerprint of the file. */
export const jobs = new Map()
/** The number of selections that have files without a job. */
let pendingSelectionCount = 0

/** @param {State} state */
const getJobsByState = (state) => [...jobs.values()].filter((job) => job.state === state)

function startWaitingJobs() {
  for (const job of getJobsByState('waiting').slice(0, MAX_CONCURRENT_UPLOADS - getJobsByState('sending').length))
    job.start()
}

addEventListener('beforeunload', (event) => {
  if (jobs.size > 0 || pendingSelectionCount > 0) event.preventDefault()
})

/** @param {File} file */
async function isReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer()
    return true
  } catch {
    return false
  }
}

class Job {
  /** @type {State} */
  state = 'waiting'
  #file
  #fingerprint
  #unlock
  #removeQueueRecord
  #row
  /** @type {string | null | undefined} */
  #url
  #controller = new AbortController()
  /** Settles when this job has no request in flight. */
  #sending = Promise.resolve()

  /**
   * @param {File} file
   * @param {string} fingerprint
   * @param {() => void} unlock Releases the file's lock.
   * @param {() => void} removeQueueRecord
   */
  constructor(file, fingerprint, unlock, removeQueueRecord) {
    this.#removeQueueRecord = removeQueueRecord
    this.#file = file
    this.#fingerprint = fingerprint
    this.#unlock = unlock
    this.#row = new UploadRow(file.name)
    this.#setState('waiting', 'Waiting')
  }

  /**
   * Adopts a new handle, because the previous one is unreadable if the file has moved, and resumes a stopped upload.
   * @param {File} file Has this job's fingerprint.
   */
  replaceFile(file) {
    this.#file = file
    if (this.state === 'paused' || this.state === 'failed') this.#setState('waiting', 'Waiting')
    else showMessage('stored', `${file.name} is among the uploads already.`)
  }

  start() {
    this.#setState('sending', 'Starting')
    const { signal } = (this.#controller = new AbortController())
    this.#sending = this.#sending.then(() => this.#sendUntilStored(signal))
  }

  /** @type {(state: State, text: string) => void} */
  #setState(state, text) {
    this.state = state
    const cancelUpload = () => this.#cancel()
    if (state === 'waiting' || state === 'sending')
      this.#row.show(state, text, { Pause: () => this.#pause(), Cancel: cancelUpload })
    else if (text === UNREADABLE) this.#row.show(state, text, { Choose: chooseFiles, Cancel: cancelUpload })
    else this.#row.show(state, text, { Resume: () => this.#setState('waiting', 'Waiting'), Cancel: cancelUpload })
    queueMicrotask(startWaitingJobs)
  }

  #pause() {
    this.#controller.abort()
    this.#setState('paused', `Paused at ${Math.floor(100 * this.#row.fraction)}%`)
  }

  async #cancel() {
    this.state = 'ended'
    this.#row.show('cancelling', 'Cancelling…')
    this.#controller.abort()
    await this.#sending
    const saved = await urlStorage.findUploadsByFingerprint(this.#fingerprint)
    for (const { urlStorageKey } of saved) await urlStorage.removeUpload(urlStorageKey)
    this.#end()
    await this.#row.cancel(this.#url ?? saved[0]?.uploadUrl)
  }

  #end() {
    jobs.delete(this.#fingerprint)
    this.#removeQueueRecord()
    this.#unlock()
    startWaitingJobs()
  }

  /** @param {AbortSignal} signal */
  async #sendUntilStored(signal) {
    for (let serverErrors = 0; !signal.aborted;) {
      const error = await this.#sendOnce(signal)
      const canRead = !error || (await isReadable(this.#file))
      if (signal.aborted) return
      if (!error) {
        this.#row.remove()
        this.#end()
        return announceStored(this.#file.name, this.#url)
      }
      if (!canRead) return this.#setState('failed', UNREADABLE)
      const response = 'originalResponse' in error ? error.originalResponse : undefined
      const status = response?.getStatus() ?? 0
      const isTransient = status >= 500 || status === 409 || status === 423
      if (response && !(isTransient && ++serverErrors < MAX_SERVER_ERRORS)) {
        return this.#setState('failed', response.getBody().trim() || `The server answered ${status}.`)
      }
      this.#setState('sending', 'Waiting for the server. The upload will go on by itself.')
      await sleep(RETRY_MS)
    }
  }

  /**
   * Sends the file, resuming from the offset of any earlier attempt by this page or another.
   * @param {AbortSignal} signal
   * @returns {Promise<Error | import('tus-js-client').DetailedError | undefined>} Undefined on success.
   */
  async #sendOnce(signal) {
    const file = this.#file
    const [previous] = await urlStorage.findUploadsByFingerprint(this.#fingerprint)
    return new Promise((resolve) => {
      const upload = new tus.Upload(file, {
        endpoint: '/uploads',
        metadata: { filename: file.name, filetype: file.type },
        fingerprint: async () => this.#fingerprint,
        removeFingerprintOnSuccess: true,
        retryDelays: null,
        onBeforeRequest: () => signal.throwIfAborted(),
        onUploadUrlAvailable: () => {
          this.#url = upload.url
          // From here on, tus-js-client has a record of the upload.
          this.#removeQueueRecord()
        },
        onProgress: (sent) => signal.aborted || this.#showProgress(sent),
        onError: resolve,
        onSuccess: () => resolve(undefined),
      })
      signal.onabort = () => {
        // The creation request is not aborted, because cancelling needs the URL in its response.
        if (upload.url) upload.abort().then(() => resolve(signal.reason))
      }
      if (previous) upload.resumeFromPreviousUpload(previous)
      upload.start()
    })
  }

  /** @param {number} sent */
  #showProgress(sent) {
    const { size } = this.#file
    this.#row.fraction = sent / (size || 1)
    if (sent < size) this.#setState('sending', `${formatSize(sent)} of ${formatSize(size)}`)
    // The server has every byte now, so there is nothing left to pause.
    else this.#row.show('sending', 'Storing…', { Cancel: () => this.#cancel() })
  }
}

/**
 * @param {string} name
 * @returns {Promise<(() => void) | undefined>} A function that releases the lock, or undefined if another tab holds it.
 */
const tryLock = (name) =>
  new Promise((resolve) =>
    navigator.locks.request(name, { ifAvailable: true }, (lock) =>
      lock ? new Promise((release) => resolve(() => release(undefined))) : resolve(undefined),
    ),
  )

/**
 * @param {File} file
 * @param {() => void} removeQueueRecord
 */
async function addJob(file, removeQueueRecord) {
  const fingerprint = await computeFileFingerprint(file).catch(() => undefined)
  const unlock = fingerprint && !jobs.has(fingerprint) && (await tryLock(fingerprint))
  if (unlock) return void jobs.set(fingerprint, new Job(file, fingerprint, unlock, removeQueueRecord))
  removeQueueRecord()
  if (!fingerprint) {
    const row = new UploadRow(file.name)
    row.show('failed', UNREADABLE, { Dismiss: () => row.remove() })
  } else if (jobs.has(fingerprint)) jobs.get(fingerprint)?.replaceFile(file)
  else showMessage('stored', `Another tab is uploading ${file.name} already.`)
}

/** @param {File[]} files */
export async function uploadFiles(files) {
  // Fingerprints take time, so every file is recorded before the first `await`.
  const recordRemovers = files.map(addQueueRecord)
  pendingSelectionCount++
  for (const [index, file] of files.entries()) await addJob(file, recordRemovers[index])
  pendingSelectionCount--
}
