/** The signatures of a signed container's frames and metadata: OpenSSH's SSHSIG, as docs/format.md specifies it. */
import type { Ed25519Keys } from '../crypto/contract.js';
export type SignatureKeys = Ed25519Keys & {
    binding: Uint8Array;
};
/** @type {AddSignatures} */
export declare function addSignatures(cipher: import("../crypto/contract.js").ChunkCipher, keys: SignatureKeys, expectedBytes: number | undefined): Promise<import("./frame-cipher.js").FrameCodec>;
/**
 * Returns the JSON that a metadata signature covers. It omits `id` and an import's `digest`, which a copy rewrites.
 * @param {Record<string, any>} fields All the sealed fields.
 * @returns {string}
 */
export declare function getSignedJson({ name, type, modified, mode, user, import: marker }: Record<string, any>): string;
/**
 * @param {SignatureKeys} keys
 * @param {string} signedJson From `getSignedJson`.
 */
export declare function createMetadataSigner(keys: SignatureKeys, signedJson: string): Promise<{
    sign: () => Promise<Uint8Array<ArrayBufferLike>> | Uint8Array<ArrayBufferLike>;
    /** @param {Uint8Array} signature */
    verify: (signature: Uint8Array) => boolean | Promise<boolean>;
}>;
