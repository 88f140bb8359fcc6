const emitted = new Set()

/**
 * Emits a warning, unless this process has emitted it before.
 * @param {string} name The warning's code, without the prefix CHUNKCRYPT_.
 * @param {string} message
 */
export function warnOnce(name, message) {
  if (emitted.has(name)) return
  emitted.add(name)
  if (globalThis.process?.emitWarning) globalThis.process.emitWarning(message, { code: `CHUNKCRYPT_${name}` })
  else console.warn(message)
}
