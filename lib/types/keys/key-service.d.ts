import { Key } from './key.js';
import type { Duration } from '../durations.js';
export type ServiceCall = {
    binding: Uint8Array;
    signal: AbortSignal;
};
export type KeyServiceOptions = {
    /**
     * Stored unencrypted, to identify the slot. At most 255 bytes.
     */
    name: string;
    wrap: (fileKey: Uint8Array, call: ServiceCall) => Uint8Array | Promise<Uint8Array>;
    /**
     *   Returns null if the service rejects the bytes as not its own, and throws if the service does not respond.
     */
    unwrap: (wrapped: Uint8Array, call: ServiceCall) => Uint8Array | null | Promise<Uint8Array | null>;
    /**
     * The TTL of an unwrapped key. Default `'5m'`; 0 disables the cache.
     */
    cacheTime?: Duration;
    /**
     * The timeout of each call. Default `'30s'`.
     */
    timeout?: Duration;
};
/**
 * Creates a key that is backed by an external service, such as a KMS.
 * @param {KeyServiceOptions} options
 * @returns {Key}
 */
export declare function keyService(options: KeyServiceOptions): Key;
