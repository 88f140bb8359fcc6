/**
 * Buffer ownership. A buffer has one owner at a time, and only the owner may modify, reuse or free it.
 *
 * - **Output transfers ownership.** A buffer that an iterable yields, a stream pushes or a function returns belongs to its
 *   receiver, who may retain it indefinitely. So does a buffer that is passed to a `Sink` or a `Destination`.
 * - **Input is borrowed.** Any other function borrows its input read-only until its promise settles, unless its comment
 *   says that it takes ownership. A user's bytes are never modified, transferred or freed.
 * - **Releasing is optional.** An owner that has finished with a buffer, and knows that no other reference to it exists,
 *   may call `releaseBuffer`. The producer regains ownership, and frees the buffer immediately or reuses it for a later
 *   read. Both keep the memory in the CPU cache, whereas dead buffers would accumulate until garbage collection.
 *
 * Only the iterable that produced a buffer can recycle it. A wrapper, such as a custom store's, may have retained the
 * buffer, so releasing to a wrapper is a no-op.
 *
 * A module may also reuse working memory that it never exposes, as each thread of a descriptor job does.
 */

const RECYCLER = Symbol('recycler')

/** @typedef {{ [RECYCLER]?: { iterable: object, recycle: (buffer: Uint8Array) => void } }} Recyclable */

/**
 * Registers `recycle`, so that consumers of `iterable` can release its buffers.
 * @template {object} Buffers
 * @param {Buffers} iterable
 * @param {(buffer: Uint8Array) => void} recycle Receives a buffer exactly as it was yielded.
 * @returns {Buffers}
 */
export function withRecycler(iterable, recycle) {
  const marked = /** @type {Buffers & Recyclable} */ (iterable)
  marked[RECYCLER] = { iterable, recycle }
  return marked
}

/**
 * Releases a buffer. Neither the caller nor anything that it passed the buffer to may access it again.
 * @param {object} producer The iterable that yielded it.
 * @param {Uint8Array} buffer
 */
export function releaseBuffer(producer, buffer) {
  const recycler = /** @type {Recyclable} */ (producer)[RECYCLER]
  // A wrapper that was made by spreading or inheriting has the property too.
  if (recycler?.iterable === producer) recycler.recycle(buffer)
}
