import t from 'tap'
import { testModelOnLocalStores } from '../support/vault-model/local-stores.js'

testModelOnLocalStores(t, 1)
