// The shared memory of one descriptor job: counters, and the turn variables that serialize access to pipes.

/** The index of each word in shared memory. */
const WORD_INDEX = {
  /** The index of the next chunk that is read sequentially. Each index is assigned once, so no nonce is used twice. */
  assigned: 0,
  /** How many chunks have been written. */
  written: 1,
  /** How many bytes at the start of the job's `carry` have been read sequentially and not yet assigned. */
  carried: 2,
  /** UNLOCKED, LOCKED while a thread reads sequentially, or STOPPED. */
  readTurn: 3,
  /** The chunk that may be written to the pipe next, or STOPPED. */
  writeTurn: 4,
  /** How many chunks have been claimed for positional reads. It may exceed the number that exist. */
  claimed: 5,
  /** 1 once a sequential read has returned EOF. */
  ended: 6,
}

const UNLOCKED = 0
const LOCKED = 1
/** The value of `readTurn` or `writeTurn` once that half of the job has stopped. A thread that reads it stops waiting. */
const STOPPED = -1

/** @typedef {'assigned' | 'written' | 'carried' | 'claimed' | 'ended'} Counter */
/** @typedef {'readTurn' | 'writeTurn'} Turn */

/**
 * Waits until the word at `index` no longer equals `value`, or until a timeout. Returns the result of `Atomics.wait`.
 * @typedef {(words: BigInt64Array, index: number, value: bigint) => string | Promise<string>} Wait
 */

export const STATE_BYTES = 8 * Object.keys(WORD_INDEX).length

/** One thread's view of the shared memory. The numbers have 64 bits, as offsets do. */
export class SharedState {
  #words
  #wait

  /**
   * @param {Wait} wait
   * @param {ArrayBufferLike} buffer It has `STATE_BYTES`. A job that only one thread runs never waits, and needs no shared memory.
   */
  constructor(wait, buffer) {
    this.#words = new BigInt64Array(buffer)
    this.#wait = wait
  }

  /** @param {Counter | Turn} name */
  get(name) {
    return Number(Atomics.load(this.#words, WORD_INDEX[name]))
  }

  /**
   * @param {Counter | Turn} name
   * @param {number} value
   */
  set(name, value) {
    Atomics.store(this.#words, WORD_INDEX[name], BigInt(value))
  }

  /**
   * @param {Counter} name
   * @param {number} amount
   * @returns {number} The previous value.
   */
  add(name, amount) {
    return Number(Atomics.add(this.#words, WORD_INDEX[name], BigInt(amount)))
  }

  /**
   * Compare-and-swap, so that no update overwrites STOPPED.
   * @param {Turn} turn
   * @param {number} expected
   * @param {number} next
   * @returns {number} The previous value.
   */
  #compareExchange(turn, expected, next) {
    return Number(Atomics.compareExchange(this.#words, WORD_INDEX[turn], BigInt(expected), BigInt(next)))
  }

  /** @returns {Promise<boolean>} False if reading has stopped, or if this thread's `wait` timed out. */
  async acquireReadTurn() {
    for (;;) {
      const previous = this.#compareExchange('readTurn', UNLOCKED, LOCKED)
      if (previous !== LOCKED) return previous === UNLOCKED
      if ((await this.#wait(this.#words, WORD_INDEX.readTurn, BigInt(LOCKED))) === 'timed-out') return false
    }
  }

  releaseReadTurn() {
    this.#compareExchange('readTurn', LOCKED, UNLOCKED)
    Atomics.notify(this.#words, WORD_INDEX.readTurn)
  }

  /**
   * Waits until every chunk before this one has been written.
   * @param {number} chunkIndex
   * @returns {Promise<boolean>} False if writing has stopped.
   */
  async awaitWriteTurn(chunkIndex) {
    for (;;) {
      const next = this.get('writeTurn')
      if (next === chunkIndex || next === STOPPED) return next === chunkIndex
      await this.#wait(this.#words, WORD_INDEX.writeTurn, BigInt(next))
    }
  }

  /**
   * @param {number} chunkIndex The index that was passed to `awaitWriteTurn`.
   * @param {number} chunkCount The number of chunks written.
   */
  advanceWriteTurn(chunkIndex, chunkCount) {
    this.#compareExchange('writeTurn', chunkIndex, chunkIndex + chunkCount)
    Atomics.notify(this.#words, WORD_INDEX.writeTurn)
  }

  /** @param {Turn} turn */
  hasStopped(turn) {
    return this.get(turn) === STOPPED
  }

  /** @param {...Turn} turns */
  stop(...turns) {
    for (const turn of turns) {
      this.set(turn, STOPPED)
      Atomics.notify(this.#words, WORD_INDEX[turn])
    }
  }
}
