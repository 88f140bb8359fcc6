/** Parses the text of a key file, or the `key` option, into Key objects. */
import { Key } from './key.js';
import type { KeyUnlocker } from './key.js';
export type KeyOption = Key | string | readonly (Key | string | readonly (Key | string)[])[];
/** @import { KeyUnlocker } from './key.js' */
/** @import { Line, KeyLocation } from './ssh-keys.js' */
/** @typedef {Key | string | readonly (Key | string | readonly (Key | string)[])[]} KeyOption Key objects or key text. */
export declare const MAX_KEY_TEXT: number;
/**
 * Reads the text of a key file. A line that is neither blank, a comment nor a usable key is an error.
 * @param {string} text
 * @param {string} origin Names the text in an error.
 * @param {KeyUnlocker} [unlocker] With it, an encrypted SSH key becomes a locked key. Without it, that is an error.
 * @returns {Key[]} At least one.
 */
export declare function parseKeyText(text: string, origin: string, unlocker?: KeyUnlocker): Key[];
/**
 * Reads the text of a key file: one key a line, with blank lines and comments skipped.
 * @param {string} text
 * @param {string} origin Names the text in an error.
 * @returns {Key[]} At least one.
 */
export declare const parseKeys: (text: string, origin: string) => Key[];
/**
 * Reads one key from its text form.
 * @param {string} text
 * @returns {Key}
 */
export declare function parseKey(text: string): Key;
/**
 * @param {unknown} option
 * @param {string} [name]
 * @returns {{ keys: Key[], release: () => void }} At least one key. `release` zeroes those that were parsed here.
 */
export declare function resolveKeys(option: unknown, name?: string): {
    keys: Key[];
    release: () => void;
};
