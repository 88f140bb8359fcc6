// `require('chunkcrypt')` comes through this directory, which has one file for each entry of package.json.

/* global __filename */

/**
 * Node, Deno and bundlers can require an ES module. Jest has a `require` of its own that cannot, so there the entry is
 * loaded by Node's, outside Jest's sandbox.
 * @param {string} path Of the entry, from this directory.
 * @param {() => unknown} requireEntry Requires that path as a literal, which bundlers can follow.
 * @returns {unknown}
 */
module.exports = function load(path, requireEntry) {
  try {
    return requireEntry()
  } catch (error) {
    const { code, name } = /** @type {NodeJS.ErrnoException} */ (error)
    if (code !== 'ERR_REQUIRE_ESM' && name !== 'SyntaxError') throw error
    // Jest replaces `process` and `node:module`, but code that is run in the main context sees the real ones.
    const host = globalThis.process.getBuiltinModule('node:vm').runInThisContext('process')
    return host.getBuiltinModule('node:module').createRequire(__filename)(path)
  }
}
