// Recognizes a file that was chosen before. tus-js-client's own fingerprint has only the name, type, size and date, so
// with it another file that shares those would resume the upload, and a mixture of the two would be stored.

const SAMPLES = 32
const SAMPLE_BYTES = 128 * 1024

/**
 * Hashes evenly spaced samples from the first byte to the last. They cover all of a file of up to 4 MiB.
 * @param {File} file
 * @returns {Promise<string>}
 */
export async function computeFileFingerprint(file) {
  const count = Math.min(SAMPLES, Math.ceil(file.size / SAMPLE_BYTES))
  const step = count > 1 ? (file.size - SAMPLE_BYTES) / (count - 1) : 0
  const starts = Array.from({ length: count }, (_, index) => Math.round(index * step))
  const samples = starts.map((start) => file.slice(start, start + SAMPLE_BYTES))
  const description = JSON.stringify([file.name, file.size, file.lastModified])
  const hash = await crypto.subtle.digest('SHA-256', await new Blob([description, ...samples]).arrayBuffer())
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, '0')).join('')
}
