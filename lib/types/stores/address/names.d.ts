import { isAddress } from '../../arguments.js';
export { isAddress };
/** @param {string} address */
export declare const isS3Address: (address: string) => boolean;
/**
 * @param {string} address
 * @returns {string} The address for a message, with no user, password, query or control character. Text that is not an
 *   address is returned as it is.
 */
export declare function redactAddress(address: string): string;
