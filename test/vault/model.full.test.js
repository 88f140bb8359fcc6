import t from 'tap'
import { localModelSuites } from '../support/vault-model/local-stores.js'

localModelSuites(t, 12)
