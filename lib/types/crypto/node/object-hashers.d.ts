export type Hasher = {
    update: (bytes: Uint8Array) => unknown;
    getDigest: () => Uint8Array | Promise<Uint8Array>;
};
/** Undefined in FIPS mode, which has no MD5. */
export declare const createMd5Hasher: (() => Promise<Hasher>) | undefined;
export declare const createSha512Hasher: () => Promise<Hasher>;
/** By S3's name for the algorithm. A CRC's argument is its reversed polynomial. */
export declare const HASHER_FACTORIES: {
    CRC32: () => Promise<Hasher>;
    CRC32C: () => Promise<Hasher>;
    CRC64NVME: () => Promise<Hasher>;
    SHA1: () => Promise<Hasher>;
    SHA256: () => Promise<Hasher>;
};
