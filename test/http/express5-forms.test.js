import t from 'tap'
import { EXPRESS_5 } from './support/adapters.js'
import { testForms } from './support/forms.js'

testForms(t, EXPRESS_5)
