// The sender's links. A link holds the only copy of its file's key, so it stays in localStorage until the user removes it.

import { showFailure } from './failures.js'
import { getElement, formatSize, showStatus } from './status.js'

/** @typedef {{ url: string, name: string, size: number, made: number }} Link */

const STORAGE_PREFIX = 'link:'

/** @type {Set<Link>} Links that localStorage rejected. */
const unsavedLinks = new Set()
/** @type {Link | undefined} The link displayed as the result of the last upload. */
let latestLink

/** @returns {Link[]} */
function loadSavedLinks() {
  try {
    const entries = Object.entries(localStorage).filter(([key]) => key.startsWith(STORAGE_PREFIX))
    return entries.map(([, json]) => JSON.parse(json))
  } catch {
    return []
  }
}

/** @param {Link} link */
function removeLink(link) {
  if (!confirm(`Forget the link to ${link.name}? Without a copy of it, nobody can ever open the file.`)) return
  if (!unsavedLinks.delete(link)) localStorage.removeItem(STORAGE_PREFIX + link.url)
  showLinks()
}

/** @param {Link} link */
const copyLink = ({ url }) =>
  navigator.clipboard.writeText(url).then(
    () => showStatus('Copied.'),
    () => showStatus('This browser does not let the page copy. Select the link and copy it.'),
  )

/** @param {Link} link */
function createLinkRow(link) {
  const row = getElement('row').content.cloneNode(true)
  Object.assign(row.querySelector('a'), { href: link.url, textContent: link.name })
  row.querySelector('small').textContent = `${formatSize(link.size)} · ${new Date(link.made).toLocaleString()}`
  row.querySelector('.copy').onclick = () => copyLink(link)
  row.querySelector('.forget').onclick = () => removeLink(link)
  return row
}

export function showLinks() {
  const earlierLinks = [...loadSavedLinks(), ...unsavedLinks].filter(({ url }) => url !== latestLink?.url)
  getElement('links').replaceChildren(...earlierLinks.sort((a, b) => b.made - a.made).map(createLinkRow))
  getElement('earlier').hidden = earlierLinks.length === 0
  getElement('result').hidden = !latestLink
  if (!latestLink) return
  const link = latestLink
  Object.assign(getElement('link'), { href: link.url, textContent: link.url })
  getElement('shared').textContent = link.name
  getElement('copy').onclick = () => copyLink(link)
}

/** Moves the last result to the list of earlier links, so that it is not mistaken for the next file's link. */
export function retireLatestLink() {
  latestLink = undefined
  showLinks()
}

/** @param {Link} link */
export function addLink(link) {
  latestLink = link
  try {
    localStorage.setItem(STORAGE_PREFIX + link.url, JSON.stringify(link))
  } catch {
    unsavedLinks.add(link)
    showFailure(link.url, `This browser cannot keep the link to ${link.name}. Copy it before you leave the page.`)
  }
  showLinks()
}

addEventListener('storage', showLinks)
addEventListener('beforeunload', (event) => {
  if (unsavedLinks.size > 0) event.preventDefault()
})
