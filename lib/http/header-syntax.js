// The strict grammar of a header value with parameters (RFC 9110, 5.6.6). The parsers on npm skip whatever is malformed.

const TOKEN = "[\\w!#$%&'*+.^`|~-]+"
const QUOTED_STRING = String.raw`"(?:[^"\\]|\\.)*"`
// Clients build `filename*` with encodeURIComponent, which does not escape parentheses. This requires one, so that no
// value also matches TOKEN, which would make backtracking exponential.
const EXTENDED_VALUE = String.raw`(?<=\*=)${TOKEN}(?:[()](?:${TOKEN})?)+`
const PARAMETER = String.raw`;\s*${TOKEN}\s*=\s*(?:${TOKEN}|${QUOTED_STRING}|${EXTENDED_VALUE})\s*`
const VALUE_WITH_PARAMETERS = new RegExp(String.raw`^\s*(${TOKEN}(?:/${TOKEN})?)\s*(?:${PARAMETER})*(?:;\s*)?$`)

/**
 * @param {string} header A Content-Type or a Content-Disposition.
 * @returns {string | undefined} The value before the parameters, or undefined if any part of `header` is malformed.
 */
export const parseLeadingValue = (header) => VALUE_WITH_PARAMETERS.exec(header)?.[1]
