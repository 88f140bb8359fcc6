import t from 'tap'
import { testStoreConformance } from '../support/store-conformance/store.js'
import { fileSubject } from '../support/stores/file-subject.js'

t.setTimeout(300_000)
testStoreConformance(t, { ...fileSubject, largeSize: 2 ** 19, pageSize: 10, rounds: 3 })
