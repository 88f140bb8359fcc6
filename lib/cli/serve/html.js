// The HTML and the URL paths of the pages that `chunkcrypt serve` generates.

import { sanitizeText } from '../terminal.js'

const STYLE = `:root { color-scheme: light dark; font: 16px/1.4 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1, p { overflow-wrap: anywhere } h1 { font-size: 1.3rem } a { text-decoration: none } a:hover { text-decoration: underline }
table { width: 100%; border-collapse: collapse } th { font-size: .85rem; text-align: left }
th, td { padding: .55rem 0; border-bottom: 1px solid #8884 } td:first-child { width: 100%; overflow-wrap: anywhere }
:is(th, td):not(:first-child) { padding-left: 1.5rem; text-align: right; white-space: nowrap }
td:not(:first-child), table ~ p { opacity: .75; font-variant-numeric: tabular-nums } code { white-space: nowrap }
@media (max-width: 34rem) { :is(th, td):last-child { display: none } }`

/** @param {string} text */
export const escapeHtml = (text) =>
  sanitizeText(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)

/** @param {string} path */
export const encodeUrlPath = (path) => `/${path.split('/').map(encodeURIComponent).join('/')}`

/** @type {(url: string, text: string) => string} */
export const renderLink = (url, text) => `<a href="${url.replaceAll("'", '&#39;')}">${escapeHtml(text)}</a>`

/**
 * @param {import('express').Response} res
 * @param {string} title Plain text.
 * @param {string} body HTML.
 */
export function sendPage(res, title, body) {
  res.set({ 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff' }).type('html').send(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>${escapeHtml(title)}</title>
<style>${STYLE}</style>
${body}
`)
}

/**
 * @param {import('express').Request} req
 * @returns {string | undefined} The request path without its leading slash, or undefined if it cannot be decoded, in
 *   which case `serve` rejects the request.
 */
export function decodeRequestPath(req) {
  try {
    return decodeURIComponent(req.path.slice(1))
  } catch {
    return undefined
  }
}
