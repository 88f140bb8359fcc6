// The list of files, and the page's buttons.

import { getUrlState, setUrlState } from './url-state.js'
import { refreshOtherUploads, watchOtherUploads } from './other-uploads.js'
import { getElement, createElement, formatSize, fetchOrThrow, showMessage, getMediaUrl } from './page.js'
import { uploadFiles } from './uploads.js'
import { getMediaKind, scrollToViewer, showFile, showName, getCurrentFile } from './viewer.js'

/** @import { Entry } from './page.js' */

const SEARCH_DEBOUNCE_MS = 200

const searchBox = /** @type {HTMLInputElement} */ (getElement('search'))
/** Aborts the pending page request when another page is requested. */
let pageController = new AbortController()

function markCurrentFile() {
  for (const button of getElement('files').querySelectorAll('button')) {
    button.ariaCurrent = String(button.value === getCurrentFile()?.id)
  }
}

/** @param {Entry} file */
function createFileRow(file) {
  function onclick() {
    setUrlState({ file: file.id })
    showFile(file)
    markCurrentFile()
    scrollToViewer()
  }
  const button = createElement(
    'button',
    { value: file.id, onclick },
    createElement('span', { className: `kind ${getMediaKind(file)}` }, getMediaKind(file)),
    createElement('span', { className: 'name' }, file.name),
    createElement('span', { className: 'hint' }, file.error ? 'cannot be opened' : formatSize(file.size)),
  )
  return createElement('li', {}, button)
}

/** @param {string} [id] Without a row for `id`, the first row gets the keyboard focus, or else the file picker. */
function focusFileRow(id) {
  const buttons = [...getElement('files').querySelectorAll('button')]
  const target = buttons.find(({ value }) => value === id) ?? buttons[0] ?? getElement('picker')
  target.focus({ preventScroll: true })
}

/**
 * @param {Pick<import('./url-state.js').UrlState, 'search' | 'cursors'>} state
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ files: Entry[], more: boolean }>}
 */
async function fetchPage({ search, cursors }, signal) {
  const query = new URLSearchParams({ search, after: cursors.at(-1) ?? '' })
  return (await fetchOrThrow(`/api/files?${query}`, { signal })).json()
}

/**
 * Lists the page that the URL specifies, and changes the viewer only if it is empty.
 * @returns {Promise<void>}
 */
async function loadPage() {
  pageController.abort()
  const { signal } = (pageController = new AbortController())
  const { search, cursors } = getUrlState()
  const { files, more } = await fetchPage({ search, cursors }, signal)
  if (files.length === 0 && cursors.length > 0) return goToPage(cursors.slice(0, -1), { replace: true })
  const focusedButton = /** @type {HTMLButtonElement | null} */ (document.querySelector('#files :focus, #pages :focus'))
  getElement('files').replaceChildren(...files.map(createFileRow))
  showMessage('no-match', files.length === 0 && search ? `No name matches “${search}”.` : '')
  getElement('pages').hidden = cursors.length === 0 && !more
  getElement('page').textContent = `Page ${cursors.length + 1}`
  Object.assign(getElement('newer'), { disabled: cursors.length === 0, onclick: () => goToPage(cursors.slice(0, -1)) })
  Object.assign(getElement('older'), {
    disabled: !more,
    onclick: () => goToPage([...cursors, files[files.length - 1].id]),
  })
  getElement('empty').hidden = Boolean(getCurrentFile() || files.length > 0 || search)
  if (!getCurrentFile() && files.length > 0) {
    setUrlState({ file: files[0].id }, { replace: true })
    showFile(files[0])
  }
  markCurrentFile()
  // A button that is replaced, hidden or disabled loses the focus.
  if (focusedButton?.disabled || focusedButton?.checkVisibility() === false) focusFileRow(focusedButton.value)
}

/** @type {(cursors: string[], options?: { replace: boolean }) => Promise<void>} */
function goToPage(cursors, options) {
  setUrlState({ cursors }, options)
  return loadPage()
}

/** Renders the state in the URL, on load and on `popstate`. */
async function renderUrlState() {
  const { search, file: id } = getUrlState()
  searchBox.value = search
  if (id !== getCurrentFile()?.id) {
    let file
    try {
      if (id) file = await (await fetchOrThrow(`/api/files/${encodeURIComponent(id)}`)).json()
    } catch (error) {
      showMessage('problem', /** @type {Error} */ (error).message)
    }
    if (id !== getUrlState().file) return
    showFile(file)
  }
  await loadPage()
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let debounceTimer
searchBox.oninput = () => {
  clearTimeout(debounceTimer)
  debounceTimer = setTimeout(() => {
    // One history entry per search, rather than per keystroke.
    setUrlState({ search: searchBox.value.trim(), cursors: [] }, { replace: getUrlState().search !== '' })
    loadPage()
  }, SEARCH_DEBOUNCE_MS)
}

/**
 * Displays a file and the page that lists it. A search or another page may hide it, and a resumed upload is not the newest.
 * @param {string} id
 */
async function revealFile(id) {
  const cursors = []
  for (;;) {
    const { files, more } = await fetchPage({ search: '', cursors })
    if (!more || files.some((file) => file.id === id)) break
    cursors.push(files[files.length - 1].id)
  }
  setUrlState({ search: '', cursors, file: id })
  await renderUrlState()
  focusFileRow(id)
  scrollToViewer()
}

/** @param {{ name: string, id: string }} file */
function showStoredMessage({ name, id }) {
  const button = createElement('button', { className: 'button', onclick: () => revealFile(id) }, 'Show')
  const hadFocus = getElement('stored').contains(document.activeElement)
  getElement('stored').replaceChildren(`${name} is stored. `, button)
  if (hadFocus) button.focus()
}

/** @param {Iterable<File>} files */
async function uploadSelection(files) {
  await uploadFiles([...files])
  await refreshOtherUploads()
}

const picker = /** @type {HTMLInputElement} */ (getElement('picker'))
picker.onchange = () => {
  uploadSelection(picker.files ?? [])
  picker.value = ''
}

document.ondragover = (event) => {
  event.preventDefault()
  getElement('drop').classList.add('over')
}
document.ondragleave = () => getElement('drop').classList.remove('over')
document.ondrop = (event) => {
  event.preventDefault()
  getElement('drop').classList.remove('over')
  uploadSelection(event.dataTransfer?.files ?? [])
}

getElement('rename').onclick = async () => {
  const file = getCurrentFile()
  const newName = prompt('New name', file?.name)
  if (!file || newName === null) return
  const json = { headers: { 'Content-Type': 'application/json' }, body: JSON.stringify({ name: newName }) }
  const { name } = await (await fetchOrThrow(getMediaUrl(file), { method: 'PATCH', ...json })).json()
  if (getCurrentFile()?.id === file.id) showName(name)
  await loadPage()
}

getElement('delete').onclick = async () => {
  const file = getCurrentFile()
  if (!file || !confirm(`Delete ${file.name}?`)) return
  await fetchOrThrow(getMediaUrl(file), { method: 'DELETE' })
  if (getCurrentFile()?.id === file.id) showFile(undefined)
  await loadPage()
  focusFileRow(getCurrentFile()?.id)
}

addEventListener('unhandledrejection', (event) => {
  if (event.reason.name === 'AbortError') event.preventDefault()
  else showMessage('problem', event.reason.message)
})
addEventListener('click', () => ['problem', 'stored'].forEach((id) => showMessage(id)), { capture: true })
addEventListener('stored', (event) => {
  showStoredMessage(/** @type {CustomEvent} */ (event).detail)
  loadPage()
})
addEventListener('fileschange', loadPage)
addEventListener('popstate', renderUrlState)

renderUrlState()
watchOtherUploads()
