// Paginated file listing and search.

/** @import { Vault } from 'chunkcrypt' */

const PAGE_SIZE = 10

/** @param {string} text A search ignores letter case and accents. */
const normalizeForSearch = (text) => text.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase()

/**
 * @param {Vault} vault
 * @param {{ prefix?: string, after?: string, limit?: number }} range
 * @returns {AsyncGenerator<import('./public/page.js').Entry>}
 */
async function* listFiles(vault, range) {
  for await (const { id, size, file, error } of vault.list({ ...range, details: true })) {
    if (id.startsWith('.')) continue
    const { name = id, type = '' } = file?.metadata ?? {}
    yield { id, name, type, size: file?.size ?? size, error: /** @type {Error | undefined} */ (error)?.message }
  }
}

/**
 * Names are encrypted, so a search opens one header after another until it has a page of matches. An app with many
 * thousands of files would keep their names in its database.
 * @param {Vault} vault
 * @param {{ after?: string, search: string, isAbandoned: () => boolean }} query `after` is the previous page's last id.
 */
export async function listPage(vault, { after, search, isAbandoned }) {
  const words = normalizeForSearch(search).split(/\s+/).filter(Boolean)
  // One extra entry detects a next page, and another compensates for the hidden marker of sample.js.
  const limit = words.length > 0 ? Infinity : PAGE_SIZE + 2
  const files = []
  for await (const file of listFiles(vault, { after, limit })) {
    if (words.every((word) => normalizeForSearch(file.name).includes(word))) files.push(file)
    if (files.length > PAGE_SIZE || isAbandoned()) break
  }
  return { files: files.slice(0, PAGE_SIZE), more: files.length > PAGE_SIZE }
}

/**
 * @param {Vault} vault
 * @param {string} id
 */
export async function findFile(vault, id) {
  for await (const file of listFiles(vault, { prefix: id, limit: 1 })) if (file.id === id) return file
}
