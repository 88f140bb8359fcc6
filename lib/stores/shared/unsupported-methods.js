import { ChunkcryptError } from '../../errors.js'

/**
 * Creates stubs for the methods that a read-only or single-object store lacks.
 * @param {'STORE_FAILED' | 'UNSUPPORTED'} code
 * @param {string} message
 * @returns {Pick<import('../contract.js').Store, 'write' | 'remove' | 'list'>} Each fails with this code and message.
 */
export function createUnsupportedMethods(code, message) {
  const rejectCall = () => Promise.reject(new ChunkcryptError(code, message))
  return {
    write: rejectCall,
    remove: rejectCall,
    list: () => ({ [Symbol.asyncIterator]: () => ({ next: rejectCall }) }),
  }
}
