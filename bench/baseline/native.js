// The native calls of lib/native/ without wrappers: one cipher context per thread, and only the tag is checked.

import { createRequire } from 'node:module'

export const CHUNK_BYTES = 65536
export const FRAME_BYTES = CHUNK_BYTES + 16

const GET_TAG = 0x10
const SET_TAG = 0x11
const F_SETPIPE_SZ = 1031

/** @type {typeof import('koffi')} */
const koffi = createRequire(import.meta.url)('koffi')
const thisProcess = koffi.load(null)
const init = thisProcess.func('int EVP_CipherInit_ex(void *, void *, void *, void *, void *, int)')
const update = thisProcess.func('int EVP_CipherUpdate(void *, void *, void *, void *, int)')
const final = thisProcess.func('int EVP_CipherFinal_ex(void *, void *, void *)')
const control = thisProcess.func('int EVP_CIPHER_CTX_ctrl(void *, int, int, void *)')
const fcntl = thisProcess.func('int fcntl(int, int, ...)')

const context = thisProcess.func('void *EVP_CIPHER_CTX_new()')()
const nonce = Buffer.alloc(12)
const written = new Int32Array(1)
init(context, thisProcess.func('void *EVP_aes_256_gcm()')(), null, Buffer.alloc(32, 7), null, 1)

/**
 * @param {number} index
 * @param {Buffer} chunk
 * @param {Buffer} output
 * @returns {number} The number of bytes written at the start of `output`.
 */
export function sealChunk(index, chunk, output) {
  const tag = output.subarray(chunk.length)
  nonce.writeUInt32BE(index, 7)
  init(context, null, null, null, nonce, 1)
  update(context, output, written, chunk, chunk.length)
  final(context, tag, written)
  control(context, GET_TAG, 16, tag)
  return chunk.length + 16
}

/** @type {typeof sealChunk} */
export function openFrame(index, frame, output) {
  const length = frame.length - 16
  nonce.writeUInt32BE(index, 7)
  init(context, null, null, null, nonce, 0)
  update(context, output, written, frame, length)
  control(context, SET_TAG, 16, frame.subarray(length))
  if (final(context, output, written) !== 1) throw new Error(`Frame ${index} failed authentication.`)
  return length
}

/**
 * Sets the pipe's capacity to 1 MiB. It has no effect if `fd` is not a pipe.
 * @param {number} fd
 */
export const widenPipe = (fd) => fcntl(fd, F_SETPIPE_SZ, 'int', 2 ** 20)
