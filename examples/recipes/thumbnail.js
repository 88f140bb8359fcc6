// Runs ffmpeg on a stored video. ffmpeg must seek, because many MP4 files have their index at the end. So the file is
// served on loopback at a random path, and ffmpeg fetches the ranges that it needs. No plaintext reaches the disk.
//
// - Other users of the machine can see the URL in the process list.
// - For a large output, pass the child's `stdout` to `vault.put`, with a `beforePublish` that awaits the exit code and
//   throws unless it is 0. Otherwise a failed run's partial output would be stored.

import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { promisify } from 'node:util'
import express from 'express'
import { serve } from 'chunkcrypt/express'

/**
 * Resolves to a JPEG of the video's frame at 2 seconds.
 * @param {import('chunkcrypt').Vault} vault
 * @param {string} id
 */
export async function createThumbnail(vault, id) {
  const path = `/${randomUUID()}`
  const app = express().get(path, serve(vault, { id: () => id }))
  const server = app.listen(0, '127.0.0.1')
  await once(server, 'listening')
  try {
    const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
    return await extractFrame(`http://127.0.0.1:${port}${path}`)
  } finally {
    server.close().closeAllConnections()
  }
}

/** @param {string} url */
async function extractFrame(url) {
  // This allows MP4, QuickTime, Matroska and WebM. Without it, an uploaded playlist could make ffmpeg fetch other URLs.
  const input = ['-v', 'error', '-xerror', '-format_whitelist', 'mov,matroska', '-ss', '2', '-i', url]
  const output = ['-frames:v', '1', '-vf', 'scale=320:-2', '-f', 'mjpeg', '-']
  const { stdout } = await promisify(execFile)('ffmpeg', [...input, ...output], {
    encoding: 'buffer',
    timeout: 60_000,
    env: { ...process.env, no_proxy: '*' }, // ffmpeg would otherwise send the URL to `http_proxy`.
  })
  if (stdout.length === 0) throw new Error('The video has no frame at 2 seconds.')
  return stdout
}
