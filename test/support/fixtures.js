import { readFileSync } from 'node:fs'
import { join } from 'node:path'

/** @param {string} name A path below test/fixtures. */
export const getFixturePath = (name) => join(import.meta.dirname, '../fixtures', name)

export const readFixture = (name, encoding) => readFileSync(getFixturePath(name), encoding)

export const readKeyFixture = (name) => readFixture(name, 'utf8').trim()
