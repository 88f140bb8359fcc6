// The suite of file-conformance.test.js with large objects, long listings and more races, and with several processes.
import t from 'tap'
import { testProcessConformance } from '../support/store-conformance/processes.js'
import { testStoreConformance } from '../support/store-conformance/store.js'
import { fileSubject } from '../support/stores/file-subject.js'

t.setTimeout(600_000)
testStoreConformance(t, fileSubject)
testProcessConformance(t, fileSubject)
