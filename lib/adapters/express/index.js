export { multerStorage } from './multer-storage.js'
export { sendFile, serve } from './serve.js'
export { upload, uploadForm } from './upload.js'

/** @typedef {import('./request.js').HookRequest} Request */
/** @typedef {import('./types.js').Handler} Handler */
/** @typedef {import('./types.js').FormFile} FormFile */
/** @typedef {import('./types.js').SendOptions} SendOptions */
/** @typedef {import('./types.js').ServeOptions} ServeOptions */
/** @typedef {import('./types.js').UploadOptions} UploadOptions */
/** @typedef {import('./upload.js').UploadFormOptions} UploadFormOptions */
/** @typedef {import('../../http/receive-form.js').StoredFormFile} StoredFormFile */
/** @typedef {import('./types.js').MulterStorageOptions} MulterStorageOptions */
/** @typedef {import('../../http/types.js').AccessEvent} AccessEvent */
