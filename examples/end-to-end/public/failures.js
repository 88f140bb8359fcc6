// The list of failures.

import { getElement } from './status.js'

/** @type {Map<string, Element>} By subject. */
const failureRows = new Map()

/** @param {string} subject */
export function removeFailure(subject) {
  failureRows.get(subject)?.remove()
  failureRows.delete(subject)
}

/**
 * Unlike a status, a failure is displayed until the user dismisses it or retries.
 * @param {string} subject Identifies what failed, such as a file's name.
 * @param {string} text
 */
export function showFailure(subject, text) {
  removeFailure(subject)
  const row = getElement('failure').content.firstElementChild.cloneNode(true)
  row.querySelector('span').textContent = text
  row.querySelector('button').onclick = () => removeFailure(subject)
  failureRows.set(subject, row)
  getElement('failures').prepend(row)
}
