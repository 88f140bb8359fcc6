import t from 'tap'
import { FASTIFY } from './support/adapters.js'
import { testForms } from './support/forms.js'

testForms(t, FASTIFY)
