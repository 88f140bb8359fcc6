import { readFileSync } from 'node:fs'

export const MANIFEST = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))

/** What a program can import, such as `chunkcrypt/express`, each with its conditions from package.json. */
export const ENTRIES = Object.entries(MANIFEST.exports)
  .filter(([, conditions]) => conditions.types)
  .map(([subpath, conditions]) => ({ specifier: `chunkcrypt${subpath.slice(1)}`, ...conditions }))
