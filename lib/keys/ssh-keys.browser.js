// The browser variant of ssh-keys.js. The ciphers of OpenSSH's files are available only in Node.

/** @type {typeof import('./ssh-keys.js').parseSshKey} */
export function parseSshKey(line, _remainingLines, { createError }) {
  if (!/\sAAAA|OPENSSH/.test(line)) return undefined
  throw createError('is an SSH key, which works only in Node')
}
