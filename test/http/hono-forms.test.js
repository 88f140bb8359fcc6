import t from 'tap'
import { HONO } from './support/adapters.js'
import { testForms } from './support/forms.js'

testForms(t, HONO)
