// The rows of uploads that belong to other tabs or to closed pages.

import { refreshQueueRecords } from './queue-records.js'
import { announceStored, chooseFiles, getFileId, sendTusRequest, UploadRow, urlStorage } from './upload-row.js'
import { jobs } from './uploads.js'

/** @import { PreviousUpload } from 'tus-js-client' */

const POLL_MS = 1000

/** @type {Map<string, { row: UploadRow, isInterrupted: boolean }>} By the upload's key in localStorage. */
const displayedUploads = new Map()

/** @param {PreviousUpload} saved Its key is "tus::FINGERPRINT::NUMBER". */
const getFingerprint = ({ urlStorageKey }) => urlStorageKey.split('::')[1]

/**
 * Sends HEAD for an upload that no tab is sending, and displays its state.
 * @param {PreviousUpload} saved
 * @param {UploadRow} row
 * @returns {Promise<boolean>} Whether the upload is known to be interrupted or expired.
 */
async function showServerState({ uploadUrl, urlStorageKey, size }, row) {
  async function removeRecord() {
    displayedUploads.delete(urlStorageKey)
    await urlStorage.removeUpload(urlStorageKey)
  }
  const cancelUpload = () => removeRecord().then(() => row.cancel(uploadUrl))
  const dismissUpload = () => removeRecord().then(() => row.remove())

  const response = await sendTusRequest('HEAD', String(uploadUrl))
  // A finished upload expires too, but its file remains.
  const fileResponse = response?.ok === false && (await sendTusRequest('HEAD', `/api/files/${getFileId(uploadUrl)}`))
  if (!displayedUploads.has(urlStorageKey)) return false
  if (!response || fileResponse === undefined) {
    row.show('waiting', 'Waiting for the server, to see how far it came.', { Cancel: cancelUpload })
    return false
  }
  const offset = Number(response.headers.get('Upload-Offset'))
  if (fileResponse ? fileResponse.ok : offset === size) {
    await dismissUpload()
    announceStored(row.name, uploadUrl)
    return false
  }
  row.fraction = offset / (size || 1)
  if (response.ok) {
    row.show('paused', 'Interrupted. Choose the file again to go on.', { Choose: chooseFiles, Cancel: cancelUpload })
  } else {
    const text = 'Not stored: the upload has expired on the server. Choose the file again.'
    row.show('failed', text, { Choose: chooseFiles, Dismiss: dismissUpload })
  }
  return true
}

export async function refreshOtherUploads() {
  await refreshQueueRecords()
  const others = (await urlStorage.findAllUploads()).filter((saved) => !jobs.has(getFingerprint(saved)))
  const { held: heldLocks = [] } = await navigator.locks.query()
  for (const [key, { row }] of displayedUploads) {
    if (others.some(({ urlStorageKey }) => urlStorageKey === key)) continue
    displayedUploads.delete(key)
    row.remove()
    // Another tab may have stored the file.
    dispatchEvent(new Event('fileschange'))
  }
  for (const saved of others) {
    if (jobs.has(getFingerprint(saved))) continue
    const entry = displayedUploads.get(saved.urlStorageKey) ?? {
      row: new UploadRow(saved.metadata.filename),
      isInterrupted: false,
    }
    displayedUploads.set(saved.urlStorageKey, entry)
    if (heldLocks.some(({ name }) => name === getFingerprint(saved))) {
      // No HEAD request, because the server would abort the other tab's PATCH in order to respond.
      entry.isInterrupted = false
      entry.row.show('elsewhere', 'In progress in another tab.')
    } else if (!entry.isInterrupted) entry.isInterrupted = await showServerState(saved, entry.row)
  }
}

export async function watchOtherUploads() {
  await refreshOtherUploads().finally(() => setTimeout(watchOtherUploads, POLL_MS))
}
