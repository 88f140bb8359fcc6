import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto'
import { keyService } from '../../../lib/index.js'

/** Creates an in-process key service that counts its calls, and throws while `down` is true. */
export function createLocalKeyService({ master = randomBytes(32), ...options } = {}) {
  const service = { wraps: 0, unwraps: 0, down: false }
  service.key = keyService({
    name: 'kms',
    wrap(fileKey, { binding }) {
      service.wraps++
      if (service.down) throw new Error('down')
      const nonce = randomBytes(12)
      const cipher = createCipheriv('aes-256-gcm', master, nonce).setAAD(binding)
      return Buffer.concat([nonce, cipher.update(fileKey), cipher.final(), cipher.getAuthTag()])
    },
    async unwrap(wrapped, { binding }) {
      service.unwraps++
      if (service.down) throw new Error('down')
      try {
        const cipher = createDecipheriv('aes-256-gcm', master, wrapped.subarray(0, 12)).setAAD(binding)
        cipher.setAuthTag(wrapped.subarray(44))
        return Buffer.concat([cipher.update(wrapped.subarray(12, 44)), cipher.final()])
      } catch {
        return null
      }
    },
    ...options,
  })
  return service
}
