// The directory listings of `chunkcrypt serve`.

import { formatSize } from '../terminal.js'
import { createRequestError } from './error-pages.js'
import { decodeRequestPath, encodeUrlPath, escapeHtml, renderLink, sendPage } from './html.js'

/** @import { RequestHandler } from 'express' */
/** @import { Vault } from '../../index.js' */

/** @typedef {{ name: string, size?: number, modified?: Date }} Row One line of a page. A directory's name ends in a slash. */

const ROWS_PER_PAGE = 1000

/** @type {(path: string) => boolean} */
const hasDotfileSegment = (path) => /(^|\/)\./.test(path)

/**
 * Yields the direct children of `prefix` in id order. No file is opened, because with a password each could cost a key
 * derivation.
 * @param {Vault} vault
 * @param {string} prefix
 * @param {string} after The rows start after this id.
 * @returns {AsyncGenerator<Row>}
 */
async function* listRows(vault, prefix, after) {
  for await (const entry of vault.list({ prefix, after, delimiter: '/' })) {
    if (entry.id === undefined) yield { name: entry.prefix.slice(prefix.length) }
    else yield { name: entry.id.slice(prefix.length), size: entry.size, modified: entry.modified }
  }
}

const compareNames = new Intl.Collator('en', { numeric: true }).compare

/**
 * Natural sort order: directories first, and "2" before "10".
 * @type {(a: Row, b: Row) => number}
 */
const compareRows = (a, b) =>
  Number(b.name.endsWith('/')) - Number(a.name.endsWith('/')) || compareNames(a.name, b.name)

/**
 * @param {string} prefix
 * @param {Row[]} rows
 * @param {string[]} notes Paragraphs of HTML, which go below the table.
 * @param {string} query Appended to each directory link.
 */
function renderListing(prefix, rows, notes, query) {
  const parts = prefix.match(/[^/]+\//g) ?? []
  const breadcrumbs = ['Files/', ...parts].map((part, depth) =>
    depth < parts.length
      ? renderLink(encodeUrlPath(parts.slice(0, depth).join('')) + query, part.slice(0, -1))
      : escapeHtml(part.slice(0, -1)),
  )
  const lines = rows.map(({ name, size, modified }) => {
    const time = modified?.toISOString().slice(0, 16).replace('T', ' ') ?? ''
    const url = encodeUrlPath(prefix + name) + (name.endsWith('/') ? query : '')
    return `<tr><td>${renderLink(url, name)}<td>${size === undefined ? '' : formatSize(size)}<td>${time}\n`
  })
  return `<h1>${breadcrumbs.join(' / ')}</h1>
${rows.length > 0 ? `<table>\n<tr><th>Name<th>Stored size<th>Written (UTC)\n${lines.join('')}</table>` : ''}
${notes.map((note) => `<p>${note}`).join('\n')}`
}

/**
 * Responds to a path that ends in a slash with a directory listing, and rejects a request for a hidden dotfile.
 * @param {Vault} vault
 * @param {{ dotfiles?: boolean }} flags
 * @returns {RequestHandler}
 */
export const createListingHandler =
  (vault, { dotfiles }) =>
  async (req, res, next) => {
    const path = decodeRequestPath(req)
    if (path === undefined || /(^|\/)\.\.?(\/|$)/.test(path)) return next()
    if (!dotfiles && hasDotfileSegment(path)) return next(createRequestError(404, 'DOTFILE'))
    if (path !== '' && !path.endsWith('/')) return next()

    /** @type {Row[]} */
    const rows = []
    const notes = []
    const after = typeof req.query.after === 'string' ? req.query.after : ''
    let hiddenCount = 0
    let isSinglePage = after === ''
    for await (const row of listRows(vault, path, after)) {
      if (rows.length === ROWS_PER_PAGE) {
        const cursor = path + rows[ROWS_PER_PAGE - 1].name
        notes.push(
          renderLink(`?${'list' in req.query ? 'list&amp;' : ''}after=${encodeURIComponent(cursor)}`, 'Next page'),
        )
        isSinglePage = false
        break
      }
      if (!dotfiles && hasDotfileSegment(row.name)) hiddenCount++
      else rows.push(row)
    }
    // The store paginates in id order. In any other order, a page would appear to omit files.
    if (isSinglePage) rows.sort(compareRows)
    else notes.push('This directory has several pages, so its names are in strict order: Z before a, and 10 before 2.')
    if (hiddenCount > 0) {
      const subject =
        hiddenCount === 1 ? '1 name starts with a dot, and is' : `${hiddenCount} names start with a dot, and are`
      notes.push(`${subject} hidden. To serve such files, add <code>--dotfiles</code>.`)
    } else if (rows.length === 0) {
      if (path !== '') return next()
      notes.push('There are no .ccr files here. Make some with <code>chunkcrypt import</code>.')
    }
    sendPage(res, `/${path}`, renderListing(path, rows, notes, 'list' in req.query ? '?list' : ''))
  }
