// The browser variant of `#errors`. It omits the hints about files and command-line tools, to keep the bundle small.

export * from './errors.js'

export const TOOL_OUTPUT_HINTS = /** @type {[RegExp, string][]} */ ([])
export const KEY_FILE_HINTS = TOOL_OUTPUT_HINTS
