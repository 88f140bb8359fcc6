import type { ChunkCipher, CipherName } from '../crypto/contract.js';
import type { RejectedFrame } from './frames.js';
import type { SignatureKeys } from './signatures.js';
export type FrameKind = {
    cipher: CipherName;
    signed?: boolean;
};
export type FrameKeys = FrameKind & {
    chunkSize: number;
    key: Uint8Array;
    macKey: Uint8Array;
    signatureKeys?: SignatureKeys;
};
export type FrameCodec = Pick<ChunkCipher, 'seal'> & {
    open: (...args: Parameters<ChunkCipher['open']>) => boolean | 'forged' | Promise<boolean | 'forged'>;
};
export type AddSignatures = (cipher: ChunkCipher, keys: SignatureKeys, expectedBytes?: number) => Promise<FrameCodec>;
export type Direction = 'seal' | 'open';
export type Run = {
    direction: Direction;
    index: number;
    last: boolean;
};
/**
 * Returns the approximate CPU time of a frame, relative to AES-GCM. It decides whether and when a job uses workers.
 * @param {FrameKind} kind
 */
export declare const getFrameCost: ({ cipher, signed }: FrameKind) => number;
/** Seals and opens the frames of one container. Every code path, on every thread and platform, calls `process`. */
export declare class FrameCipher {
    #private;
    /** How many bytes longer a frame is than its chunk. */
    overhead: number;
    chunkSize: number;
    /**
     * The size of the job, if it is known before the first `process`. That call chooses the cipher's implementation.
     * @type {number | undefined}
     */
    expectedBytes: number | undefined;
    /**
     * @param {FrameKeys} keys Zeroed by `destroy`.
     * @param {AddSignatures} [addSignatures] Required with `signatureKeys`. Only a signed container loads its module.
     */
    constructor(keys: FrameKeys, addSignatures?: AddSignatures);
    /** A worker constructs its own FrameCipher from these. */
    get keys(): FrameKeys;
    /**
     * The size of one unit of input: a full chunk when sealing, and a full frame when opening.
     * @param {Direction} direction
     */
    getUnitSize(direction: Direction): number;
    /**
     * @param {Pick<Run, 'direction' | 'last'>} run
     * @param {number} inputLength
     */
    getOutputLength({ direction, last }: Pick<Run, 'direction' | 'last'>, inputLength: number): number;
    /** Loads the cipher. After that, `process` is synchronous in Node. */
    load(): Promise<void>;
    /**
     * @param {Run} run
     * @param {Uint8Array} input Not changed.
     * @param {Uint8Array} output It has `getOutputLength()` bytes, and does not overlap the input.
     * @returns {RejectedFrame[] | Promise<RejectedFrame[]>} The frames that did not open. Their chunks are zeros.
     */
    process(run: Run, input: Uint8Array, output: Uint8Array): RejectedFrame[] | Promise<RejectedFrame[]>;
    /** Returns a copy for opening, with its own secret keys. It stays usable when this one is destroyed. */
    clone(): FrameCipher;
    destroy(): void;
}
