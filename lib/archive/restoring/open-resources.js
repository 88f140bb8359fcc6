// The descriptors and temporary paths that one extraction holds across an `await`. They are released if the extraction is
// garbage collected, which happens when its source never settles. A signal handler also removes the paths.

import fs from 'node:fs'
import { releaseWhenCollected } from '../../fs/handles.js'
import { activeTemporaryPaths } from '../../fs/output-file.js'

/** @typedef {{ descriptors: Set<number>, paths: Set<string | Buffer> }} Resources */

/** @param {Resources} resources */
function releaseResources({ descriptors, paths }) {
  for (const fd of descriptors) fs.closeSync(fd)
  for (const path of paths) {
    activeTemporaryPaths.delete(path)
    fs.rmSync(path, { recursive: true, force: true })
  }
}

export class OpenResources {
  /** @type {Resources} */
  #resources = { descriptors: new Set(), paths: new Set() }

  constructor() {
    releaseWhenCollected(this, releaseResources, this.#resources)
  }

  /** @param {string | Buffer} path */
  addPath(path) {
    this.#resources.paths.add(path)
    activeTemporaryPaths.add(path)
  }

  /** @param {string | Buffer} path The same value that `addPath` received. */
  deletePath(path) {
    this.#resources.paths.delete(path)
    activeTemporaryPaths.delete(path)
  }

  /** @param {number} fd */
  addDescriptor(fd) {
    this.#resources.descriptors.add(fd)
  }

  /** @param {number} fd */
  closeDescriptor(fd) {
    this.#resources.descriptors.delete(fd)
    fs.closeSync(fd)
  }
}
