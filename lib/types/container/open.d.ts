import { SLOT } from '../format/slots.js';
import { EncryptedFile } from './encrypted-file.js';
import type { CipherName } from '../crypto/contract.js';
import type { FrameCipher } from '../format/frame-cipher.js';
import type { Metadata } from '../format/metadata.js';
import type { Slot } from '../format/slots.js';
import type { Credentials } from '../keys/envelope.js';
import type { ReadOptions, ReadSettings } from './options.js';
import type { Source } from './source.js';
export type UnlockedContainer = {
    frames: FrameCipher;
    metadata: Metadata;
    /**
     * The plaintext size, authenticated by the last frame.
     */
    size: number;
    /**
     * The part of the header that a rekey does not change. It identifies one encryption.
     */
    preamble: Uint8Array;
    etag: string;
    headerLength: number;
    version: string;
    modified: Date;
};
/** @import { CipherName } from '../crypto/contract.js' */
/** @import { FrameCipher } from '../format/frame-cipher.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { Slot } from '../format/slots.js' */
/** @import { Credentials } from '../keys/envelope.js' */
/** @import { ReadOptions, ReadSettings } from './options.js' */
/** @import { Source } from './source.js' */
/**
 * The state that range reads need for one version of a container.
 * @typedef {object} UnlockedContainer
 * @property {FrameCipher} frames
 * @property {Metadata} metadata
 * @property {number} size The plaintext size, authenticated by the last frame.
 * @property {Uint8Array} preamble The part of the header that a rekey does not change. It identifies one encryption.
 * @property {string} etag
 * @property {number} headerLength
 * @property {string} version
 * @property {Date} modified
 */
/**
 * Opens the header and the last frame. Rejects with CHANGED if the container is replaced between the two reads.
 * @param {Source} source
 * @param {Credentials} credentials
 * @returns {Promise<UnlockedContainer>}
 */
export declare function unlock(source: Source, credentials: Credentials): Promise<UnlockedContainer>;
/**
 * @param {Source} source Closed on failure, or with the file.
 * @param {ReadSettings} settings
 * @returns {Promise<EncryptedFile>}
 */
export declare function openSource(source: Source, settings: ReadSettings): Promise<EncryptedFile>;
export type SlotInfo = {
    type: keyof typeof SLOT | 'unknown';
    /**
     * For a secret key or a key pair.
     */
    keyId?: string;
    /**
     * For a password, in KiB.
     */
    memory?: number;
    /**
     * For a password.
     */
    passes?: number;
    /**
     * For a key service.
     */
    name?: string;
};
export type ContainerInfo = {
    version: number;
    cipher: CipherName;
    chunkSize: number;
    /**
     * Whether it needs a context.
     */
    bound: boolean;
    signed?: true;
    /**
     * With a key. Anyone can sign, so compare it or pass `signers`.
     */
    signer?: import('../keys/signing.js').SignerInfo;
    slots: SlotInfo[];
    headerSize: number;
    storedSize: number;
    /**
     * Of the plaintext.
     */
    size: number;
    /**
     * Whether a key authenticated these fields. Without one, they are unverified.
     */
    authenticated: boolean;
    /**
     * With a key.
     */
    metadata?: Metadata;
};
/**
 * @typedef {object} SlotInfo
 * @property {keyof typeof SLOT | 'unknown'} type
 * @property {string} [keyId] For a secret key or a key pair.
 * @property {number} [memory] For a password, in KiB.
 * @property {number} [passes] For a password.
 * @property {string} [name] For a key service.
 */
/**
 * @typedef {object} ContainerInfo
 * @property {number} version
 * @property {CipherName} cipher
 * @property {number} chunkSize
 * @property {boolean} bound Whether it needs a context.
 * @property {true} [signed]
 * @property {import('../keys/signing.js').SignerInfo} [signer] With a key. Anyone can sign, so compare it or pass `signers`.
 * @property {SlotInfo[]} slots
 * @property {number} headerSize
 * @property {number} storedSize
 * @property {number} size Of the plaintext.
 * @property {boolean} authenticated Whether a key authenticated these fields. Without one, they are unverified.
 * @property {Metadata} [metadata] With a key.
 */
/**
 * @param {Slot} slot
 * @returns {SlotInfo}
 */
export declare function describeSlot(slot: Slot): SlotInfo;
/**
 * Returns the fields of a description that need a key, and destroys the cipher of `unlocked`.
 * @param {UnlockedContainer} unlocked
 * @returns {Promise<Pick<ContainerInfo, 'authenticated' | 'metadata' | 'signer'>>}
 */
export declare function describeUnlocked({ frames, metadata }: UnlockedContainer): Promise<Pick<ContainerInfo, 'authenticated' | 'metadata' | 'signer'>>;
/**
 * @param {Source} source
 * @param {Partial<ReadOptions>} options
 * @returns {Promise<ContainerInfo>}
 */
export declare function inspectSource(source: Source, { key, ...options }: Partial<ReadOptions>): Promise<ContainerInfo>;
