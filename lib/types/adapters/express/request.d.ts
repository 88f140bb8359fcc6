// The Express types that JSDoc cannot declare.

// @ts-ignore In an application without @types/express, these two types are `any`.
import type { Request, Response } from 'express'
import type { StoredFile } from '../../index.js'

/** What hooks receive: Express's own types, with the application's augmentations. */
export type HookRequest = Request
export type HookResponse = Response

// `req.file` and `req.files` match their declarations in @types/multer, so that they merge when an application has both.
declare global {
  namespace Express {
    namespace Multer {
      interface File extends StoredFile {
        fieldname: string
        originalname: string
        mimetype: string
      }
    }
    interface Request {
      file?: Multer.File | undefined
      files?: { [fieldname: string]: Multer.File[] } | Multer.File[] | undefined
    }
  }
}
