/** Reads and writes the bytes of a container's header, as docs/format.md lays them out. */
import { ChunkcryptError } from '../errors.js';
import type { CipherName } from '../crypto/contract.js';
import type { Slot } from './slots.js';
export type Header = {
    /**
     * The whole header. The other byte fields are views into this.
     */
    bytes: Uint8Array;
    /**
     * The first bytes, with the settings and the salt. A rekey never changes them.
     */
    preamble: Uint8Array;
    cipher: CipherName;
    /**
     * Whether it needs a context.
     */
    bound: boolean;
    /**
     * Whether its frames and metadata have signatures.
     */
    signed: boolean;
    chunkSize: number;
    /**
     * How many bytes longer a frame is than its chunk.
     */
    overhead: number;
    slots: Slot[];
    /**
     * Empty if there is no metadata.
     */
    sealedMetadata: Uint8Array;
};
export type HeaderContent = Pick<Header, 'preamble' | 'slots' | 'sealedMetadata'>;
/** @import { CipherName } from '../crypto/contract.js' */
/** @import { Slot } from './slots.js' */
/**
 * A well-formed header with a valid checksum. Nothing in it is authentic until its MAC is verified.
 * @typedef {object} Header
 * @property {Uint8Array} bytes The whole header. The other byte fields are views into this.
 * @property {Uint8Array} preamble The first bytes, with the settings and the salt. A rekey never changes them.
 * @property {CipherName} cipher
 * @property {boolean} bound Whether it needs a context.
 * @property {boolean} signed Whether its frames and metadata have signatures.
 * @property {number} chunkSize
 * @property {number} overhead How many bytes longer a frame is than its chunk.
 * @property {Slot[]} slots
 * @property {Uint8Array} sealedMetadata Empty if there is no metadata.
 */
/** @typedef {Pick<Header, 'preamble' | 'slots' | 'sealedMetadata'>} HeaderContent */
/**
 * The ciphers, in the order of their numbers in the header, which start at 1.
 * @type {CipherName[]}
 */
export declare const CIPHERS: CipherName[];
export declare const VERSION = 1;
/** The number of leading bytes needed to determine the header's length. */
export declare const PREFIX_BYTES = 53;
/** Most headers fit in this many bytes, and so cost one read. */
export declare const FIRST_READ_BYTES = 4096;
export declare const MAX_HEADER_BYTES: number;
/** Padding reserved for more slots, so that a rekey need not move the frames. */
export declare const SPARE_BYTES = 512;
/**
 * @param {string} detail
 * @returns {ChunkcryptError}
 */
export declare const createHeaderDamagedError: (detail: string) => ChunkcryptError;
/**
 * Whether `start` begins with the container magic number.
 * @param {Uint8Array} start At least its first 8 bytes, or the entire input if shorter.
 * @returns {boolean}
 */
export declare const hasMagic: (start: Uint8Array) => boolean;
/**
 * @param {Uint8Array} start At least PREFIX_BYTES of a container, or the entire input if shorter.
 * @returns {number}
 */
export declare function getHeaderLength(start: Uint8Array): number;
/**
 * @param {Uint8Array} start At least the header of a container, or the entire input if shorter.
 * @returns {Promise<Header>}
 */
export declare function parseHeader(start: Uint8Array): Promise<Header>;
/**
 * Recomputes the derived parts of a header: its padding and its checksum. Only the MAC can then verify that nothing
 * else was damaged.
 * @param {Uint8Array} start As for `parseHeader`. The repair is made on a copy.
 * @returns {Promise<Header>}
 */
export declare function repairHeader(start: Uint8Array): Promise<Header>;
/**
 * @param {Header} header
 * @param {Uint8Array} headerKey
 * @returns {Promise<boolean>}
 */
export declare function isAuthentic({ bytes }: Header, headerKey: Uint8Array): Promise<boolean>;
/**
 * @param {Pick<Header, 'cipher' | 'bound' | 'chunkSize'> & { signed?: boolean }} settings
 * @returns {Uint8Array}
 */
export declare function createPreamble({ cipher, bound, signed, chunkSize }: Pick<Header, 'cipher' | 'bound' | 'chunkSize'> & {
    signed?: boolean;
}): Uint8Array;
/**
 * The length of a header with no spare bytes.
 * @param {HeaderContent} content
 * @returns {number}
 */
export declare function getMinHeaderLength({ slots, sealedMetadata }: HeaderContent): number;
/**
 * @param {HeaderContent} content
 * @param {number} length At least `getMinHeaderLength(content)`.
 * @param {Uint8Array} headerKey
 * @returns {Promise<Uint8Array>}
 */
export declare function encodeHeader({ preamble, slots, sealedMetadata }: HeaderContent, length: number, headerKey: Uint8Array): Promise<Uint8Array>;
