/**
 * What each platform provides. package.json's `imports` picks `node/` or `web/`. Node returns a value and WebCrypto
 * a promise, so shared code awaits every result.
 */
export type CipherName = 'secretbox' | 'aes-ctr' | 'aes-gcm';
export type ChunkCipher = {
    /**
     * Fills `frame`.
     */
    seal: (nonce: Uint8Array, chunk: Uint8Array, frame: Uint8Array) => void | Promise<void>;
    /**
     *   Returns whether the tag is valid. Only then does it leave plaintext in `chunk`.
     */
    open: (nonce: Uint8Array, frame: Uint8Array, chunk: Uint8Array) => boolean | Promise<boolean>;
};
export type Kem = {
    derivePublicKey: (privateKey: Uint8Array) => Promise<Uint8Array>;
    /**
     *   Resolves to null if `publicKey` is invalid.
     */
    encapsulate: (publicKey: Uint8Array) => Promise<{
        ciphertext: Uint8Array;
        secret: Uint8Array;
    } | null>;
    /**
     *   Resolves to null if `ciphertext` is invalid.
     */
    decapsulate: (ciphertext: Uint8Array, privateKey: Uint8Array) => Promise<Uint8Array | null>;
};
export type Ed25519Keys = {
    publicKey: Uint8Array;
    secretKey?: Uint8Array;
};
export type Ed25519 = {
    sign: (message: Uint8Array) => Uint8Array | Promise<Uint8Array>;
    verify: (message: Uint8Array, signature: Uint8Array) => boolean | Promise<boolean>;
};
/** @typedef {'secretbox' | 'aes-ctr' | 'aes-gcm'} CipherName */
/**
 * Seals and opens single chunks, knowing nothing of the container. Nonces have 12 bytes, and a frame is 16 bytes longer
 * than its chunk.
 * @typedef {object} ChunkCipher
 * @property {(nonce: Uint8Array, chunk: Uint8Array, frame: Uint8Array) => void | Promise<void>} seal Fills `frame`.
 * @property {(nonce: Uint8Array, frame: Uint8Array, chunk: Uint8Array) => boolean | Promise<boolean>} open
 *   Returns whether the tag is valid. Only then does it leave plaintext in `chunk`.
 */
/**
 * @typedef {object} Kem
 * @property {(privateKey: Uint8Array) => Promise<Uint8Array>} derivePublicKey
 * @property {(publicKey: Uint8Array) => Promise<{ ciphertext: Uint8Array, secret: Uint8Array } | null>} encapsulate
 *   Resolves to null if `publicKey` is invalid.
 * @property {(ciphertext: Uint8Array, privateKey: Uint8Array) => Promise<Uint8Array | null>} decapsulate
 *   Resolves to null if `ciphertext` is invalid.
 */
/**
 * `secretKey` is libsodium's form: the seed and then the public key. With it the keys sign, and without it they verify.
 * @typedef {{ publicKey: Uint8Array, secretKey?: Uint8Array }} Ed25519Keys
 */
/**
 * @typedef {object} Ed25519
 * @property {(message: Uint8Array) => Uint8Array | Promise<Uint8Array>} sign
 * @property {(message: Uint8Array, signature: Uint8Array) => boolean | Promise<boolean>} verify
 */
export declare const SIGNATURE_BYTES = 64;
export declare const TAG_BYTES = 16;
export declare const KEY_BYTES = 32;
export declare const NONCE_BYTES = 12;
/**
 * A nonce followed by zeros: secretbox's long nonce, or CTR's first counter block.
 * @param {Uint8Array} nonce
 * @param {number} length
 * @returns {Uint8Array}
 */
export declare function widenNonce(nonce: Uint8Array, length: number): Uint8Array;
