import type { Hasher } from '../crypto/node/object-hashers.js';
import type { StoreRead } from './contract.js';
export type ObjectChecksum = {
    digest: Uint8Array;
    isCertain?: boolean;
    createHasher: () => Promise<Hasher>;
};
/**
 * Yields `download.body`, and then throws STORE_FAILED unless it matches the object's checksum or a second download.
 * @param {Pick<StoreRead, 'body' | 'isLocal' | 'findChecksum'>} download The object from offset `prefix.length`. Omit
 *   `findChecksum` unless `body` extends to the object's end.
 * @param {(range: { offset: number, length: number }) => Promise<Pick<StoreRead, 'body'>>} read Reads the same version.
 * @param {object} [options]
 * @param {Uint8Array} [options.prefix] The bytes that precede `body`.
 * @param {boolean} [options.isPlaintext] No tag would reveal damage at rest later, so a certain checksum must match.
 * @returns {AsyncGenerator<Uint8Array>}
 */
export declare function verifyDownload({ body, isLocal, findChecksum }: Pick<StoreRead, 'body' | 'isLocal' | 'findChecksum'>, read: (range: {
    offset: number;
    length: number;
}) => Promise<Pick<StoreRead, 'body'>>, options?: {
    prefix?: Uint8Array;
    isPlaintext?: boolean;
}): AsyncGenerator<Uint8Array>;
