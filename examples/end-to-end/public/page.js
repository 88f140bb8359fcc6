import { showRecipient } from './receive.js'
import { showSender } from './send.js'

addEventListener('hashchange', () => location.reload())

if (location.hash) showRecipient(location.hash.slice(1))
else showSender()
