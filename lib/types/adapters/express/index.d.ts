import "./request.js";
export { multerStorage } from './multer-storage.js';
export { sendFile, serve } from './serve.js';
export { upload, uploadForm } from './upload.js';
export type Request = import('./request.js').HookRequest;
export type Handler = import('./types.js').Handler;
export type FormFile = import('./types.js').FormFile;
export type SendOptions = import('./types.js').SendOptions;
export type ServeOptions = import('./types.js').ServeOptions;
export type UploadOptions = import('./types.js').UploadOptions;
export type UploadFormOptions = import('./upload.js').UploadFormOptions;
export type StoredFormFile = import('../../http/receive-form.js').StoredFormFile;
export type MulterStorageOptions = import('./types.js').MulterStorageOptions;
export type AccessEvent = import('../../http/types.js').AccessEvent;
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
