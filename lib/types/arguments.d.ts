import { ChunkcryptError } from './errors.js';
/**
 * @param {string} name
 * @param {string} expected
 * @param {unknown} value
 * @returns {TypeError}
 */
export declare function createTypeError(name: string, expected: string, value: unknown): TypeError;
/**
 * @param {string} name
 * @param {unknown} value
 * @param {number} min
 * @param {number} [max]
 * @returns {number}
 */
export declare function checkInteger(name: string, value: unknown, min: number, max?: number): number;
/**
 * Accepts well-formed text only: a lone surrogate encodes as U+FFFD, so two different strings would become one.
 * @param {string} name
 * @param {unknown} value
 * @returns {string}
 */
export declare function checkText(name: string, value: unknown): string;
/**
 * Views any binary value as bytes, without a copy.
 * @param {string} name
 * @param {unknown} value
 * @returns {Uint8Array}
 */
export declare function checkBytes(name: string, value: unknown): Uint8Array;
/**
 * @param {string} name
 * @param {unknown} data Bytes, or a string, which is encoded as UTF-8.
 * @returns {Uint8Array}
 */
export declare const toInputBytes: (name: string, data: unknown) => Uint8Array;
/** The error for an input whose ArrayBuffer its owner transferred or resized during a job. */
export declare const createDetachedBufferError: () => ChunkcryptError;
/**
 * Rejects a view of a transferred buffer, which would read as empty.
 * @param {string} name
 * @param {Uint8Array} bytes
 * @returns {Uint8Array}
 */
export declare function checkNotDetached(name: string, bytes: Uint8Array): Uint8Array;
/**
 * @template T
 * @param {string} name
 * @param {T} value
 * @returns {T & object}
 */
export declare function checkObject<T>(name: string, value: T): T & object;
/**
 * @template T
 * @param {string} name
 * @param {T} value
 * @returns {T}
 */
export declare function checkOptionalFunction<T>(name: string, value: T): T;
/**
 * Throws a TypeError for any name that is not in `known`, because a misspelt option would silently turn a protection off.
 * @template T
 * @param {T} options
 * @param {readonly string[]} known
 * @returns {T & object}
 */
export declare function checkOptions<T>(options: T, known: readonly string[]): T & object;
/**
 * For an object that may have other properties beside the options, such as a key service or the options that a store
 * wrapper forwards. Throws a TypeError only for a name that looks like a misspelling of an absent option.
 * @param {unknown} options
 * @param {readonly string[]} known
 */
export declare function rejectMisspelledOptions(options: unknown, known: readonly string[]): void;
/**
 * @param {string} name
 * @param {unknown} value
 * @returns {boolean}
 */
export declare function checkBoolean(name: string, value: unknown): boolean;
/**
 * @template Path
 * @param {string} name
 * @param {Path[]} [paths]
 * @returns {Path[]}
 */
export declare function checkPathList<Path>(name: string, paths?: Path[]): Path[];
/**
 * For a function that reads `options` after it has returned, by which time the caller may have modified them for another
 * call. It copies their arrays, `context` and `compress` too. Any value but a plain object is returned unchanged.
 * @template Options
 * @param {Options} options
 * @returns {Options}
 */
export declare function copyOptions<Options>(options: Options): Options;
/**
 * `path.join` and `path.normalize` reduce "//" to one slash. The result is a malformed address, and never a local path.
 * @param {unknown} text
 * @returns {boolean} Whether it starts with `s3:/`, `http:/` or `https:/`.
 */
export declare const isAddress: (text: unknown) => boolean;
