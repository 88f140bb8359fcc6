/**
 * The engine's loop for streams. It runs every job that descriptor-loop.js does not. A job is one pass over a container,
 * to seal it or to open it. Both loops get their worker threads from pool.js, and lib/buffers.js defines buffer ownership.
 *
 * The source pushes buffers of any size. The batcher splits them into batches of complete chunks, seals or opens each
 * batch on a worker if one has capacity and on this thread otherwise, and delivers the results to the sink in order. A
 * batch starts as one chunk and grows while the source keeps up, so a slow stream uses little memory and a fast one has
 * little overhead.
 *
 * Invariants:
 * - Each chunk index is assigned once, in `#submit`, and a batch is never retried. So no nonce is used twice.
 * - The last chunk is sealed only by `end`, so a stream that fails or is destroyed never yields a complete container.
 * - Nothing is delivered after a failure, and no chunk whose tag failed verification.
 * - The number of in-flight batches is bounded, and the large batches of all streams share one memory budget.
 */
import type { ChunkcryptError } from '../errors.js';
import type { Direction, FrameCipher } from '../format/frame-cipher.js';
import type { Workers } from './batch.js';
export type Sink = {
    /**
     * Called in order. The sink takes ownership of `bytes`,
     * and the next call waits for the returned promise.
     */
    write: (bytes: Uint8Array) => void | Promise<void>;
    /**
     * Called with an error that occurs while the source is idle.
     */
    fail?: (error: unknown) => void;
    /**
     * If set, opening continues past damaged chunks. It is called
     * before the zeros that replace the chunk are written.
     */
    onDamage?: (damage: ChunkcryptError) => void;
    /**
     * The sink coalesces small writes itself, as Node's streams do.
     */
    coalescesWrites?: boolean;
    /**
     * A buffer for the entire output. `write` then receives views of it.
     */
    target?: Uint8Array;
};
/** Seals or opens one stream. */
export declare class Batcher {
    #private;
    /**
     * @param {Direction} direction
     * @param {FrameCipher} frames Destroyed with the batcher.
     * @param {Workers} workers
     * @param {Sink} sink
     */
    constructor(direction: Direction, frames: FrameCipher, workers: Workers, sink: Sink);
    /**
     * Consumes the next buffer of the source. Calls must not overlap. `bytes` is borrowed read-only until the promise
     * settles.
     * @param {Uint8Array} bytes
     */
    write(bytes: Uint8Array): Promise<void>;
    /**
     * Signals that the source ended cleanly, and waits for the sink to consume all output.
     * @param {Uint8Array} [bytes] The final bytes of the source.
     */
    end(bytes?: Uint8Array): Promise<void>;
    destroy(): void;
}
