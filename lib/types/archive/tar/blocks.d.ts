import type { RawName } from '../../fs/names.js';
export type EntryType = 'file' | 'folder' | 'symlink' | 'hardlink' | 'fifo' | 'device' | 'unknown';
export type Device = {
    kind: 'character' | 'block';
    major: number;
    minor: number;
};
export type Header = {
    /**
     * Has no leading or trailing slash. May contain `..`.
     */
    name: RawName;
    type: EntryType;
    mode: number;
    /**
     * Whole seconds since 1970, rounded down.
     */
    mtime: number;
    /**
     * The fraction of the mtime. Undefined if the tar records only seconds.
     */
    nanoseconds?: number;
    /**
     * The file's length, holes included.
     */
    size: number;
    /**
     * What a link points to. It is empty for other types.
     */
    target: RawName;
    uid?: number;
    gid?: number;
    /**
     * Empty if it is not known.
     */
    user: RawName;
    group: RawName;
    device?: Device;
    /**
     * Only for a sparse file: the position and the length of each part that holds data.
     */
    runs?: number[];
    /**
     * The extended attributes, apart from the two that hold ACLs.
     */
    xattrs?: [name: RawName, value: RawName][];
    /**
     * The access ACL, as text.
     */
    acl?: RawName;
    /**
     * The default ACL of a directory, as text.
     */
    defaultAcl?: RawName;
    /**
     * Set for an input that was read through a symbolic link of this name.
     */
    isFollowedLink?: boolean;
    /**
     * Set for a directory that is stored only because an input lies below it.
     */
    isParent?: boolean;
};
/** @import { RawName } from '../../fs/names.js' */
/** @typedef {'file' | 'folder' | 'symlink' | 'hardlink' | 'fifo' | 'device' | 'unknown'} EntryType */
/** @typedef {{ kind: 'character' | 'block', major: number, minor: number }} Device */
/**
 * The metadata of one tar entry.
 * @typedef {object} Header
 * @property {RawName} name Has no leading or trailing slash. May contain `..`.
 * @property {EntryType} type
 * @property {number} mode
 * @property {number} mtime Whole seconds since 1970, rounded down.
 * @property {number} [nanoseconds] The fraction of the mtime. Undefined if the tar records only seconds.
 * @property {number} size The file's length, holes included.
 * @property {RawName} target What a link points to. It is empty for other types.
 * @property {number} [uid]
 * @property {number} [gid]
 * @property {RawName} user Empty if it is not known.
 * @property {RawName} group
 * @property {Device} [device]
 * @property {number[]} [runs] Only for a sparse file: the position and the length of each part that holds data.
 * @property {[name: RawName, value: RawName][]} [xattrs] The extended attributes, apart from the two that hold ACLs.
 * @property {RawName} [acl] The access ACL, as text.
 * @property {RawName} [defaultAcl] The default ACL of a directory, as text.
 * @property {boolean} [isFollowedLink] Set for an input that was read through a symbolic link of this name.
 * @property {boolean} [isParent] Set for a directory that is stored only because an input lies below it.
 */
export declare const TAR_BLOCK_BYTES = 512;
export declare const FLAGS_WITHOUT_CONTENTS = "123456";
export declare const EXTENSION_FLAGS = "xXgLK";
/** The largest extended header that the common readers accept. */
export declare const MAX_EXTENSION_BYTES: number;
/** The most runs that a sparse file's map may have. */
export declare const MAX_SPARSE_RUNS: number;
export declare const NAME_BYTES = 100;
export declare const OWNER_BYTES = 32;
/** @type {(size: number) => number} */
export declare const getPaddingLength: (size: number) => number;
/** @type {(size: number) => number} */
export declare const roundUpToBlock: (size: number) => number;
/** @type {(bytes: Buffer, offset: number) => boolean} Whether a block at `offset` is named as an index page's header. */
export declare const hasGlobalHeaderName: (bytes: Buffer, offset: number) => boolean;
/** @type {(bytes: Buffer) => boolean} Whether a block is named as chunkcrypt's pax header. Other tars add the entry's name. */
export declare const hasOwnPaxHeaderName: (bytes: Buffer) => boolean;
/**
 * @param {Pick<Header, 'size' | 'runs'>} header
 * @returns {number} How many bytes of the file's contents the tar holds. Holes are not stored.
 */
export declare function getStoredContentSize({ size, runs }: Pick<Header, 'size' | 'runs'>): number;
/** @type {(entry: Header) => Date} A time that no Date can hold becomes 1970. */
export declare function getModifiedDate({ mtime, nanoseconds }: Header): Date;
/** @type {(value: number, width: number) => boolean} A numeric field has 7 or 11 octal digits, and then a NUL. */
export declare const fitsOctal: (value: number, width: number) => boolean;
/** @type {(name: RawName) => boolean} Whether `name` may be the prefix of a longer name stored in an extended header. */
export declare const isPossiblyTruncated: (name: RawName) => boolean;
/**
 * Writes `value` as `digitCount` ASCII digits, with leading zeros.
 * @param {Buffer} bytes
 * @param {number} offset
 * @param {number} digitCount
 * @param {number} value
 * @param {8 | 10} radix
 * @returns {number} The sum of the bytes that were written, less that of the bytes that they replace.
 */
export declare function writeDigits(bytes: Buffer, offset: number, digitCount: number, value: number, radix: 8 | 10): number;
/**
 * @param {string} flag The type of the entry, as ustar spells it.
 * @param {string} name
 * @param {Partial<Header>} fields The caller has made sure that each text fits its field.
 * @param {Buffer} [block] The output, which must start with a block of zeros.
 * @returns {Buffer}
 */
export declare function encodeBlock(flag: string, name: string, fields: Partial<Header>, block?: Buffer): Buffer;
/**
 * Replaces the name, size and mtime in a block from `encodeBlock`, and updates its checksum.
 * @param {Buffer} block Its size and mtime are in octal.
 * @param {Header} header `name` fits its field, and `size` and `mtime` fit theirs in octal.
 */
export declare function overwriteBlockFields(block: Buffer, { name, size, mtime }: Header): void;
/**
 * An extended header: a block, and the text that follows it.
 * @param {'x' | 'g' | 'L' | 'K'} flag
 * @param {RawName} text
 * @param {number} [trailingBytes] Appends this many zeros, for the caller to fill.
 * @returns {Buffer}
 */
export declare function encodeExtension(flag: 'x' | 'g' | 'L' | 'K', text: RawName, trailingBytes?: number): Buffer;
/**
 * @param {Buffer} bytes
 * @returns {RawName} The text up to the first NUL.
 */
export declare function readTextField(bytes: Buffer, offset?: number, width?: number): RawName;
/** @param {Buffer} block */
export declare function hasValidChecksum(block: Buffer): boolean;
/**
 * Returns the raw fields of one block. Preceding extended headers may override them.
 * @param {Buffer} block
 * @returns Undefined if the block is not a valid header.
 */
export declare function decodeBlock(block: Buffer): {
    flag: string;
    name: string;
    target: string;
    size: number;
    mode: number;
    uid: number | undefined;
    gid: number | undefined;
    mtime: number | undefined;
    user: string;
    group: string;
    major: number;
    minor: number;
} | undefined;
/**
 * Reads the fields that determine where the next header starts. It does not validate `block`.
 * @param {Buffer} block
 */
export declare function readEntryLayout(block: Buffer): {
    flag: string;
    size: number;
};
/**
 * The part of an old GNU sparse file's map that one block holds.
 * @param {Buffer} block The entry's header, or one of the blocks that continue it.
 * @param {boolean} isHeader
 * @returns {{ map: number[], continues: boolean, size?: number }} `map` has a position and a length for each run.
 */
export declare function decodeSparseBlock(block: Buffer, isHeader: boolean): {
    map: number[];
    continues: boolean;
    size?: number;
};
/** @type {(bytes: Buffer) => boolean} */
export declare const isTarHeader: (bytes: Buffer) => boolean;
