import t from 'tap'
import { MiB } from '../support/common.js'
import { testReadConformance } from '../support/store-conformance/reading.js'
import { openHttpStore } from '../support/stores/http-subject.js'

t.setTimeout(300_000)
testReadConformance(t, { open: openHttpStore, chunkSize: 2 ** 16, largeSize: 8 * MiB })
