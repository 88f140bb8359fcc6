// The URL holds the search, the list's page and the displayed file, so reloads, links and Back all work.

/**
 * @typedef {object} UrlState
 * @property {string} search
 * @property {string[]} cursors For each page from the second to the current one, the last id of the previous page.
 * @property {string} file The id of the displayed file, or ''.
 */

/** @returns {UrlState} */
export function getUrlState() {
  const query = new URLSearchParams(location.search)
  return { search: query.get('search') ?? '', cursors: query.getAll('after'), file: query.get('file') ?? '' }
}

/**
 * @param {Partial<UrlState>} changes
 * @param {{ replace?: boolean }} [options] `replace` replaces the current history entry instead of adding one.
 */
export function setUrlState(changes, { replace = false } = {}) {
  const { search, cursors, file } = { ...getUrlState(), ...changes }
  const pairs = [['search', search], ...cursors.map((id) => ['after', id]), ['file', file]]
  const url = new URL(location.href)
  url.search = String(new URLSearchParams(pairs.filter(([, value]) => value)))
  if (url.href !== location.href) history[replace ? 'replaceState' : 'pushState'](null, '', url)
}
