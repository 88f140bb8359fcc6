/**
 * The policy of signed containers: who signs one, whose signature a reader accepts, and what a rewrite may sign again.
 * envelope.js loads this module only for a signed container, or for a call with `signingKey` or `signers`.
 */
export { addSignatures } from '../format/signatures.js';
import type { Ed25519Keys } from '../crypto/contract.js';
import type { Header } from '../format/header.js';
import type { SignatureKeys } from '../format/signatures.js';
import type { SigningOptions } from './envelope.js';
export type Fields = Record<string, unknown>;
export type SignerInfo = {
    publicKey: string;
    fingerprint: string;
};
/** @param {unknown} signingKey */
export declare function getSigningPublicKey(signingKey: unknown): Promise<Uint8Array<ArrayBufferLike>>;
/**
 * Signs the metadata of a new container. It refuses to write one that the same options could not read.
 * @param {SigningOptions & { metadataJson: string }} settings
 * @param {Uint8Array} binding
 * @returns {Promise<{ metadataJson: string, signatureKeys: SignatureKeys }>} The caller zeroes `signatureKeys.secretKey`.
 */
export declare function signNewContainer({ signingKey, signers, metadataJson }: SigningOptions & {
    metadataJson: string;
}, binding: Uint8Array): Promise<{
    metadataJson: string;
    signatureKeys: SignatureKeys;
}>;
/**
 * Verifies the metadata's signature, and that its key is one of `signers`. Without `signers`, any key is accepted.
 * @param {Header} header
 * @param {Fields} fields The signed ones are replaced with the values that their signed JSON represents.
 * @param {{ binding: Uint8Array, signers?: unknown }} expected
 * @returns {Promise<SignatureKeys>} The keys that verify the frames.
 */
export declare function verifySigner({ signed }: Header, fields: Fields, { binding, signers }: {
    binding: Uint8Array;
    signers?: unknown;
}): Promise<SignatureKeys>;
/**
 * Throws unless a container may be re-encrypted. Its signature must not be dropped, and `signingKey` signs only content
 * that `signers` or that key itself has signed.
 * @param {SigningOptions} options
 * @param {SignatureKeys} [verifiedKeys] From `verifySigner`, if the container is signed.
 */
export declare function checkReencryption({ signingKey, signers }: SigningOptions, verifiedKeys?: SignatureKeys): Promise<void>;
/**
 * Returns the JSON of a signed container's new fields. If a signed field has changed, it signs them again, which
 * requires the key that signed the frames.
 * @param {{ oldFields: Fields, fields: Fields }} revision
 * @param {SigningOptions} options
 * @param {SignatureKeys} verifiedKeys From `verifySigner`.
 * @returns {Promise<string>}
 */
export declare function signRevision({ oldFields, fields }: {
    oldFields: Fields;
    fields: Fields;
}, { signingKey }: SigningOptions, { publicKey, binding }: SignatureKeys): Promise<string>;
/** @type {(keys: Ed25519Keys) => Promise<SignerInfo>} */
export declare const describeSigner: (keys: Ed25519Keys) => Promise<SignerInfo>;
