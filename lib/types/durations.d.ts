export type Duration = number | string;
/** @typedef {number | string} Duration Milliseconds, or text with one unit such as `'90s'` or `'1d'`. */
/** `setTimeout` treats a longer delay as 1 ms. */
export declare const MAX_TIMER_MS: number;
/**
 * Parses a duration with one unit, such as `90s` or `1.5 hours`.
 * @param {string} text
 * @returns {number | undefined} Milliseconds. Undefined for a bare number other than 0, as it could mean seconds.
 */
export declare function parseDuration(text: string): number | undefined;
/**
 * Validates a duration option.
 * @param {string} name
 * @param {unknown} value Milliseconds, or text for `parseDuration`.
 * @param {number} [min]
 * @param {number} [max]
 * @returns {number} Milliseconds.
 */
export declare function checkDuration(name: string, value: unknown, min?: number, max?: number): number;
/**
 * Validates a duration option that is the delay of a timer.
 * @param {string} name
 * @param {unknown} value
 * @param {number} [min]
 * @returns {number} Milliseconds.
 */
export declare const checkTimeout: (name: string, value: unknown, min?: number) => number;
