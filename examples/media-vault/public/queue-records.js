// Records the chosen files whose uploads have not been created, so that a later page can name those that were never sent.

import { chooseFiles, tus, UploadRow } from './upload-row.js'

/** @typedef {{ key: string, name: string, size: number, pageId: string }} QueueRecord */

const STORAGE_PREFIX = 'queued::'

/** A page holds the Web Lock of this name until it is closed or reloaded. */
const pageId = crypto.randomUUID()
navigator.locks.request(pageId, () => new Promise(() => {}))

/** @type {QueueRecord[]} The records of closed pages. */
let orphanedRecords = []
/** @type {UploadRow | undefined} */
let summaryRow

/**
 * Replaces any record that a closed page has for `file`.
 * @param {File} file
 * @returns {() => void} Removes the record.
 */
export function addQueueRecord({ name, size }) {
  if (!tus.canStoreURLs) return () => {}
  const key = STORAGE_PREFIX + crypto.randomUUID()
  const index = orphanedRecords.findIndex((record) => record.name === name && record.size === size)
  if (index >= 0) localStorage.removeItem(orphanedRecords.splice(index, 1)[0].key)
  localStorage.setItem(key, JSON.stringify({ key, name, size, pageId }))
  return () => localStorage.removeItem(key)
}

function dismissOrphanedRecords() {
  for (const { key } of orphanedRecords) localStorage.removeItem(key)
  return refreshQueueRecords()
}

/** Displays the records of closed pages in one row. */
export async function refreshQueueRecords() {
  if (!tus.canStoreURLs) return
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX))
  const { held = [] } = await navigator.locks.query()
  const openPageIds = new Set([pageId, ...held.map(({ name }) => name)])
  orphanedRecords = keys
    .map((key) => JSON.parse(localStorage.getItem(key) ?? 'null'))
    .filter((record) => record && !openPageIds.has(record.pageId))
  const names = orphanedRecords.map(({ name }) => name).sort(new Intl.Collator('en', { numeric: true }).compare)
  const title = `Not uploaded (${names.length}): ${names.join(', ')}`
  if (names.length === 0) {
    summaryRow?.remove()
    summaryRow = undefined
    return
  }
  summaryRow ??= new UploadRow(title, { isFirst: true })
  summaryRow.name = title
  const text = 'The page was closed before they were sent. Choose them again.'
  summaryRow.show('unsent', text, { Choose: chooseFiles, Dismiss: dismissOrphanedRecords })
}
