/** Connects keys to the header format: creates a header with a new file key, or opens one with the caller's keys. */
import { FrameCipher } from '../format/frame-cipher.js';
import type { CipherName } from '../crypto/contract.js';
import type { FileSecret, Key } from './key.js';
import type { Header } from '../format/header.js';
import type { Metadata } from '../format/metadata.js';
import type { SignatureKeys } from '../format/signatures.js';
import type { KeyOption } from './parse.js';
export type SigningOptions = {
    /**
     * An Ed25519 SSH private key, which signs the frames and metadata that are written.
     */
    signingKey?: KeyOption;
    /**
     * Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
     */
    signers?: KeyOption;
};
export type ContainerSecret = FileSecret & {
    signatureKeys?: SignatureKeys;
};
/** @import { CipherName } from '../crypto/contract.js' */
/** @import { FileSecret, Key } from './key.js' */
/** @import { Header } from '../format/header.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { SignatureKeys } from '../format/signatures.js' */
/** @import { KeyOption } from './parse.js' */
/**
 * @typedef {object} SigningOptions
 * @property {KeyOption} [signingKey] An Ed25519 SSH private key, which signs the frames and metadata that are written.
 * @property {KeyOption} [signers] Ed25519 SSH public keys. A container that none of them signed fails with `BAD_SIGNATURE`.
 */
/** @typedef {FileSecret & { signatureKeys?: SignatureKeys }} ContainerSecret A signed container has `signatureKeys`. */
/** A service worker replaces `load`, because it cannot import on demand. */
export declare const signingLoader: {
    load: () => Promise<typeof import("./signing.js")>;
};
export type Credentials = {
    keys: Key[];
    context?: Uint8Array;
    signingKey?: KeyOption;
    signers?: KeyOption;
    /**
     * The file key of one container, used instead of `keys`. The caller retains ownership
     * and must zero it.
     */
    fileKey?: Uint8Array;
    /**
     * A container whose metadata records another id fails with `WRONG_CONTEXT`.
     */
    expectedId?: string;
    /**
     * The recorded id may also be `expectedId` with one of these in front.
     */
    idPrefixes?: string[];
    /**
     * A new container is created only if each key service unwraps its slot.
     */
    checksServices?: boolean;
    /**
     * Receives all sealed fields of a container that is opened.
     */
    onFields?: (fields: Record<string, unknown>) => void;
    /**
     * Borrows the secret of a container that is created or rewritten.
     */
    onSecret?: (secret: FileSecret) => void;
    signal?: AbortSignal;
};
/**
 * @typedef {object} Credentials
 * @property {Key[]} keys
 * @property {Uint8Array} [context]
 * @property {KeyOption} [signingKey]
 * @property {KeyOption} [signers]
 * @property {Uint8Array} [fileKey] The file key of one container, used instead of `keys`. The caller retains ownership
 *   and must zero it.
 * @property {string} [expectedId] A container whose metadata records another id fails with `WRONG_CONTEXT`.
 * @property {string[]} [idPrefixes] The recorded id may also be `expectedId` with one of these in front.
 * @property {boolean} [checksServices] A new container is created only if each key service unwraps its slot.
 * @property {(fields: Record<string, unknown>) => void} [onFields] Receives all sealed fields of a container that is opened.
 * @property {(secret: FileSecret) => void} [onSecret] Borrows the secret of a container that is created or rewritten.
 * @property {AbortSignal} [signal]
 */
/**
 * @param {FileSecret} secret
 * @param {'header' | 'metadata' | 'payload' | 'payload mac'} label
 * @returns {Promise<Uint8Array>}
 */
export declare const deriveKey: ({ fileKey, binding }: FileSecret, label: 'header' | 'metadata' | 'payload' | 'payload mac') => Promise<Uint8Array>;
/**
 * The binding is an input to every derived key of a container, so none is valid with another preamble or context.
 * @type {(preamble: Uint8Array, context?: Uint8Array) => Promise<Uint8Array>}
 */
export declare const computeBinding: (preamble: Uint8Array, context?: Uint8Array) => Promise<Uint8Array>;
/**
 * @template T
 * @param {FileSecret} secret
 * @param {(headerKey: Uint8Array) => Promise<T>} callback
 * @returns {Promise<T>}
 */
export declare function withHeaderKey<T>(secret: FileSecret, callback: (headerKey: Uint8Array) => Promise<T>): Promise<T>;
/**
 * Starts a container under a new file key.
 * @param {Credentials & { cipher: CipherName, chunkSize: number, metadataJson: string, preamble?: Uint8Array }}
 *   settings `preamble` is for a caller that needs the salt beforehand. It must be unique.
 * @param {number} spareBytes
 * @returns {Promise<{ header: Uint8Array, frames: FrameCipher }>}
 */
export declare function createEnvelope(settings: Credentials & {
    cipher: CipherName;
    chunkSize: number;
    metadataJson: string;
    preamble?: Uint8Array;
}, spareBytes: number): Promise<{
    header: Uint8Array;
    frames: FrameCipher;
}>;
/**
 * Unwraps the file key, authenticates the header and enforces `signers`, for every reader. The key is zeroed when
 * `callback` settles.
 * @template T
 * @param {Header} header
 * @param {Credentials} credentials
 * @param {(secret: ContainerSecret, metadata: Metadata, allFields: Record<string, unknown>) => Promise<T>} callback `allFields`
 *   is the metadata including unknown fields, for a writer that must preserve them.
 * @returns {Promise<T>}
 */
export declare function withFileSecret<T>(header: Header, credentials: Credentials, callback: (secret: ContainerSecret, metadata: Metadata, allFields: Record<string, unknown>) => Promise<T>): Promise<T>;
/**
 * @param {Header} header
 * @param {Credentials} credentials
 * @returns {Promise<{ metadata: Metadata, frames: FrameCipher }>}
 */
export declare function openEnvelope(header: Header, credentials: Credentials): Promise<{
    metadata: Metadata;
    frames: FrameCipher;
}>;
