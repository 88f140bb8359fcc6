import { checkInteger } from '../../arguments.js'
import { ByteBudget } from '../../byte-budget.js'

/** The memory that all the transfers of one store share, in two equal halves. */
export class MemoryBudget {
  /** @param {number} maxBytesInFlight The store's option. */
  constructor(maxBytesInFlight) {
    const capacity = checkInteger('maxBytesInFlight', maxBytesInFlight, 1) / 2
    /** Bytes being sent. Uploads may wait for it, because it is released when the server responds or times out. */
    this.sending = new ByteBudget(capacity)
    /**
     * Bytes buffered for an upload's next request, or as read-ahead. Sources and readers may stall indefinitely, so use
     * only `tryReserve`: a transfer whose reservation fails buffers less.
     */
    this.buffering = new ByteBudget(capacity)
  }
}
