import type { CipherName } from '../crypto/contract.js';
import type { Credentials, SigningOptions } from '../keys/envelope.js';
import type { MetadataInput } from '../format/metadata.js';
import type { KeyOption } from '../keys/parse.js';
import type { Workers } from '../engine/batch.js';
export type Pool = import('../engine/pool.js').Pool;
export type ReadOptions = {
    key: KeyOption;
    /**
     * It is not stored in the container, and a reader must pass the same value.
     */
    context?: string | Uint8Array;
    /**
     * Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
     */
    signers?: KeyOption;
    pool?: Pool;
    signal?: AbortSignal;
};
export type CipherOptions = {
    cipher?: CipherName;
    chunkSize?: number;
};
export type WriteOptions = ReadOptions & SigningOptions & CipherOptions & {
    metadata?: MetadataInput;
};
export type ReadSettings = Credentials & {
    workers: Workers;
    release: () => void;
};
export type WriteSettings = ReadSettings & Required<CipherOptions> & {
    metadataJson: string;
    signed?: boolean;
    preamble?: Uint8Array;
};
/** @import { CipherName } from '../crypto/contract.js' */
/** @import { Credentials, SigningOptions } from '../keys/envelope.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { Workers } from '../engine/batch.js' */
/** @typedef {import('../engine/pool.js').Pool} Pool */
/**
 * @typedef {object} ReadOptions
 * @property {KeyOption} key
 * @property {string | Uint8Array} [context] It is not stored in the container, and a reader must pass the same value.
 * @property {KeyOption} [signers] Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
 * @property {Pool} [pool]
 * @property {AbortSignal} [signal]
 */
/** @typedef {{ cipher?: CipherName, chunkSize?: number }} CipherOptions Defaults: aes-gcm and 65,536. */
/** @typedef {ReadOptions & SigningOptions & CipherOptions & { metadata?: MetadataInput }} WriteOptions */
/** @typedef {Credentials & { workers: Workers, release: () => void }} ReadSettings Call `release` when done with the keys. */
/** @typedef {ReadSettings & Required<CipherOptions> & { metadataJson: string, signed?: boolean, preamble?: Uint8Array }} WriteSettings */
export declare const SIGNING_OPTIONS: readonly ['signingKey', 'signers'];
/** Read functions also accept the write options, so that a program can pass one object to both. */
export declare const JOB_OPTIONS: string[];
/**
 * Returns the signing options that are present. One that is undefined or empty throws, because it usually comes from an
 * unset variable, and must not turn signatures off. keys/signing.js parses them.
 * @param {SigningOptions} options
 * @returns {SigningOptions}
 */
export declare function pickSigningOptions(options: SigningOptions): SigningOptions;
/**
 * For an inspection, in which `key` is optional.
 * @param {unknown} key
 * @param {SigningOptions} options
 */
export declare function checkSignersHaveKey(key: unknown, options: SigningOptions): void;
/**
 * @param {unknown} context
 * @returns {Uint8Array | undefined}
 */
export declare function encodeContext(context: unknown): Uint8Array | undefined;
/**
 * @param {AbortSignal | undefined} signal
 * @returns {AbortSignal | undefined}
 */
export declare function checkSignal(signal: AbortSignal | undefined): AbortSignal | undefined;
/**
 * @param {CipherOptions} options
 * @returns {Required<CipherOptions>}
 */
export declare function resolveCipherSettings({ cipher, chunkSize }: CipherOptions): Required<CipherOptions>;
/**
 * @param {ReadOptions} options
 * @returns {ReadSettings}
 */
export declare function resolveReadSettings(options: ReadOptions): ReadSettings;
/**
 * @param {WriteOptions} options
 * @returns {WriteSettings}
 */
export declare function resolveWriteSettings(options: WriteOptions): WriteSettings;
/**
 * @param {{ start?: number, end?: number }} range
 * @param {number} size
 * @returns {import('../errors.js').ByteRange} The range with its defaults filled in, and its end clamped to the plaintext.
 */
export declare function checkRange({ start, end }: {
    start?: number;
    end?: number;
}, size: number): import('../errors.js').ByteRange;
