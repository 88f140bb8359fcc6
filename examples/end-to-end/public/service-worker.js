import { httpStore, serve } from 'chunkcrypt/service-worker'

// A media element does not expose why a request failed, so the error code is broadcast to the pages.
const failures = new BroadcastChannel('failures')

// /media/ID is /files/ID.ccr, decrypted.
serve(httpStore('/files/'), {
  prefix: '/media/',
  onError: (error, id) => failures.postMessage({ id, code: /** @type {{ code?: string }} */ (error).code }),
})
