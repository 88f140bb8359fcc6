import { ByteBudget } from '../../byte-budget.js';
/** The memory that all the transfers of one store share, in two equal halves. */
export declare class MemoryBudget {
    /** Bytes being sent. Uploads may wait for it, because it is released when the server responds or times out. */
    sending: ByteBudget;
    /**
     * Bytes buffered for an upload's next request, or as read-ahead. Sources and readers may stall indefinitely, so use
     * only `tryReserve`: a transfer whose reservation fails buffers less.
     */
    buffering: ByteBudget;
    /** @param {number} maxBytesInFlight The store's option. */
    constructor(maxBytesInFlight: number);
}
