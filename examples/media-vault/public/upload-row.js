// One row in the list of uploads, and its Cancel button.

import { getElement, createElement, sleep } from './page.js'

export const RETRY_MS = 1500

/** @type {typeof import('tus-js-client')} */
export const tus = /** @type {any} */ (globalThis).tus

/** tus-js-client stores the URL of each unfinished upload here, in localStorage. */
export const { urlStorage } = /** @type {{ urlStorage: import('tus-js-client').UrlStorage }} */ (tus.defaultOptions)

/**
 * @param {'HEAD' | 'DELETE'} method
 * @param {string} url The upload's URL.
 * @returns {Promise<Response | undefined>} Undefined after a network error, a 5xx or a 423.
 */
export async function sendTusRequest(method, url) {
  const response = await fetch(url, { method, headers: { 'Tus-Resumable': '1.0.0' } }).catch(() => undefined)
  return response && response.status < 500 && response.status !== 423 ? response : undefined
}

/** A page cannot open a file by itself. */
export const chooseFiles = () => getElement('picker').click()

/** @param {string | null | undefined} uploadUrl */
export const getFileId = (uploadUrl) => String(uploadUrl).split('/').at(-1)

/**
 * @param {string} name The name of a file that has just been stored.
 * @param {string | null | undefined} uploadUrl
 */
export function announceStored(name, uploadUrl) {
  dispatchEvent(new CustomEvent('stored', { detail: { name, id: getFileId(uploadUrl) } }))
}

/** @typedef {Record<string, () => unknown>} Actions What each button does, by its label. */

export class UploadRow {
  #progress = createElement('progress', { max: 1, value: 0 })
  #status = createElement('span', { className: 'hint' })
  #buttons = createElement('span', { className: 'buttons' })
  #title = createElement('span', { className: 'name' })
  #item = createElement('li', { tabIndex: -1 }, this.#title, this.#progress, this.#status, this.#buttons)

  /**
   * @param {string} name
   * @param {{ isFirst?: boolean }} [options]
   */
  constructor(name, { isFirst = false } = {}) {
    this.name = name
    getElement('uploads')[isFirst ? 'prepend' : 'append'](this.#item)
  }

  get name() {
    return this.#title.textContent
  }

  set name(value) {
    if (this.name !== value) this.#title.textContent = value
  }

  /**
   * Replaces the buttons, and keeps the keyboard focus in the row.
   * @param {string[]} labels
   */
  #replaceButtons(labels) {
    const focusedLabel = this.#item.contains(document.activeElement) && document.activeElement?.textContent
    const buttons = labels.map((label) => createElement('button', { className: 'button' }, label))
    this.#buttons.replaceChildren(...buttons)
    if (!focusedLabel) return
    // The focus never moves to Cancel, where a keystroke that was meant for Pause would discard the upload.
    const fallback = buttons.find(({ textContent }) => textContent !== 'Cancel') ?? this.#item
    const target = buttons[labels.indexOf(focusedLabel)] ?? fallback
    target.focus({ preventScroll: true })
  }

  /**
   * @param {string} state The row's class.
   * @param {string} text
   * @param {Actions} [actions]
   */
  show(state, text, actions = {}) {
    this.#item.className = `card ${state}`
    this.#status.textContent = text
    const labels = Object.keys(actions)
    // A button that was replaced between a press and its release would lose the click.
    if (this.#buttons.textContent !== labels.join('')) this.#replaceButtons(labels)
    for (const [index, button] of this.#buttons.querySelectorAll('button').entries()) {
      // The second click of a double click was meant for whichever button was here before.
      button.onclick = ({ detail }) => detail > 1 || actions[labels[index]]()
    }
  }

  get fraction() {
    return this.#progress.value
  }

  set fraction(value) {
    this.#progress.value = value
  }

  remove() {
    if (this.#item.contains(document.activeElement)) {
      const target = this.#item.nextElementSibling ?? this.#item.previousElementSibling ?? getElement('picker')
      if (target instanceof HTMLElement) target.focus({ preventScroll: true })
    }
    this.#item.remove()
  }

  /**
   * Terminates the upload, and displays the outcome. The row stays, so that no other row moves under the pointer.
   * @param {string | null | undefined} url Absent if the upload was never created.
   */
  async cancel(url) {
    this.show('cancelling', 'Cancelling…')
    let response
    while (url && !(response = await sendTusRequest('DELETE', url))) {
      this.show('cancelling', 'Cancelling, as soon as the server is back…')
      await sleep(RETRY_MS)
    }
    // The server refuses to terminate an upload that has finished.
    const isStored = response?.status === 400
    if (isStored) announceStored(this.name, url)
    this.fraction = isStored ? 1 : 0
    const text = isStored ? 'Too late to cancel: the file is stored.' : 'Cancelled. Nothing was stored.'
    this.show(isStored ? 'stored' : 'cancelled', text, { Dismiss: () => this.remove() })
  }
}
