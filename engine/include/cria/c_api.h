/* cria from C, and from any language that can call C. Options, requests and results are the JSON
 * objects of docs/api.md, in UTF-8.
 *
 * A function that fails returns NULL and, unless `error` is NULL, sets `*error` to an object like
 * {"error": {"code": "...", "message": "..."}}, with "parameter" and "context_overflow" where they
 * apply; otherwise it sets `*error` to NULL. Every `char*` that cria returns is the caller's, to be
 * released with cria_free. Any thread may call any function, but one thread reads a stream at a
 * time, and nothing may use a handle being closed. */
#ifndef CRIA_C_API_H
#define CRIA_C_API_H

#include <stddef.h>
#include <stdint.h>

#include "cria/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C */
typedef struct cria_engine cria_engine;
typedef struct cria_stream cria_stream;
typedef struct cria_wakeup cria_wakeup;
typedef struct cria_tokenizer cria_tokenizer;
typedef struct cria_hub_preview cria_hub_preview;

/* Gets each part of the output, on the calling thread. `delta` is valid during the call only.
 * Returns 0 to go on, or anything else to cancel the request. */
typedef int (*cria_delta_callback)(const char* delta, void* user_data);
/* Told how a long call is going, with an object that its function describes. It may be NULL.
 * Returns 0 to go on, or anything else to cancel the call. */
typedef int (*cria_event_callback)(const char* event, void* user_data);
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

/* Such as "0.1.0". Not to be freed. */
CRIA_API const char* cria_version(void);

CRIA_API void cria_free(char* text);

/* Loads `model`, a checkpoint folder or a GGUF file. `options` may be NULL. */
CRIA_API cria_engine* cria_engine_open(const char* model, const char* options, char** error);
/* The same, with the events {"log": NOTICE} and {"loaded_bytes": ..., "total_bytes": ...}, on
 * any thread. */
CRIA_API cria_engine* cria_engine_open_watched(const char* model, const char* options,
                                               cria_event_callback on_event, void* user_data,
                                               char** error);
/* Cancels the requests that are still running. Takes NULL. */
CRIA_API void cria_engine_close(cria_engine* engine);

/* What cria_engine_open would come to, and whether it "fits". No weights are loaded. */
CRIA_API char* cria_estimate(const char* model, const char* options, char** error);

CRIA_API char* cria_engine_info(const cria_engine* engine, char** error);
CRIA_API char* cria_engine_statistics(const cria_engine* engine, char** error);
/* {"ok": ..., "unfinished_requests": ...}, with the "error" that stopped it if it is not ok. */
CRIA_API char* cria_engine_status(const cria_engine* engine, char** error);

/* The ids of `text`, as a prompt would have them, as a JSON array. */
CRIA_API char* cria_tokenize(const cria_engine* engine, const char* text, char** error);

/* {"text": ..., "tokens": [...]}: the prompt that a request with "messages" would have. */
CRIA_API char* cria_render_chat(const cria_engine* engine, const char* request, char** error);

/* Runs a request to its end and returns its result. `on_delta` may be NULL. */
CRIA_API char* cria_generate(cria_engine* engine, const char* request, cria_delta_callback on_delta,
                             void* user_data, char** error);

/* Runs requests together, unless one is invalid, and returns an array with a result or an error for
 * each. Its events are {"done": COUNT, "total": COUNT}. If it is cancelled, it still returns them.
 */
CRIA_API char* cria_generate_batch(cria_engine* engine, const char* const* requests, size_t count,
                                   cria_event_callback on_event, void* user_data, char** error);

/* What the request's options do to its first token, with the `count` likeliest "candidates". */
CRIA_API char* cria_explain(cria_engine* engine, const char* request, int count, char** error);

/* {"vectors": [[...], ...], ...}: a vector for each of the request's "input", from an embedding
 * model. docs/embeddings.md has the keys. */
CRIA_API char* cria_embed(cria_engine* engine, const char* request, char** error);

/* Starts a request and returns at once. The stream may outlive its engine. */
CRIA_API cria_stream* cria_submit(cria_engine* engine, const char* request, char** error);
/* The same for the request of cria_embed, whose answer the first cria_stream_result gives. */
CRIA_API cria_stream* cria_submit_embedding(cria_engine* engine, const char* request, char** error);
/* Waits for the next part. At the end it returns NULL with no error. */
CRIA_API char* cria_stream_next(cria_stream* stream, char** error);
/* {"seed": ..., "prompt": [...], "output_bytes": ...} */
CRIA_API char* cria_stream_info(cria_stream* stream, char** error);
/* Waits at most this long until cria_stream_next would not wait; returns 1 if it would not, else 0.
 */
CRIA_API int cria_stream_wait(cria_stream* stream, int milliseconds);
/* Waits for the end, and returns the whole result. */
CRIA_API char* cria_stream_result(cria_stream* stream, char** error);
/* Returns at once, even while another thread is waiting on the stream. Takes NULL. */
CRIA_API void cria_stream_cancel(cria_stream* stream);
/* Cancels the request if it is still running. Takes NULL. */
CRIA_API void cria_stream_close(cria_stream* stream);

/* Tells an event loop which streams have something to read. They may outlive it. */
CRIA_API cria_wakeup* cria_wakeup_open(char** error);
/* Readable from when a stream becomes ready until cria_wakeup_take. Neither read nor close it.
 * Gives -1 for NULL. */
CRIA_API int cria_wakeup_descriptor(const cria_wakeup* wakeup);
/* From now on, `tag` is given whenever cria_stream_next would no longer wait. Returns `stream`. */
CRIA_API cria_stream* cria_wakeup_watch(cria_wakeup* wakeup, cria_stream* stream, uint64_t tag,
                                        char** error);
/* Returns at once, with a JSON array of the tags of the open streams that have become ready. Read
 * each until it ends, or cria_stream_wait(stream, 0) gives 0. */
CRIA_API char* cria_wakeup_take(cria_wakeup* wakeup, char** error);
/* Takes NULL. */
CRIA_API void cria_wakeup_close(cria_wakeup* wakeup);

/* A tokenizer without the weights. `chat_template` may be NULL. */
CRIA_API cria_tokenizer* cria_tokenizer_open(const char* model, const char* chat_template,
                                             char** error);
/* A new handle, which may outlive the engine. */
CRIA_API cria_tokenizer* cria_engine_tokenizer(const cria_engine* engine, char** error);
/* Takes NULL. */
CRIA_API void cria_tokenizer_close(cria_tokenizer* tokenizer);
/* {"has_chat_template": ..., "bos_text": ..., "eos_text": ...} */
CRIA_API char* cria_tokenizer_info(const cria_tokenizer* tokenizer, char** error);
/* As cria_tokenize, for so many bytes of text. */
CRIA_API char* cria_tokenizer_tokenize(const cria_tokenizer* tokenizer, const char* text,
                                       size_t bytes, int add_special_tokens, char** error);
/* The same for a document from elsewhere: no added token comes from it or is put around it. */
CRIA_API char* cria_tokenizer_tokenize_plain(const cria_tokenizer* tokenizer, const char* text,
                                             size_t bytes, char** error);
/* Their text, as a JSON string. */
CRIA_API char* cria_tokenizer_detokenize(const cria_tokenizer* tokenizer, const int32_t* tokens,
                                         size_t count, int skip_special_tokens, char** error);
/* {"bytes": [...], "spelling": [...]}: what it adds to a text, and the same with a special token
 * spelt. They are numbers, since a token may be part of a character. */
CRIA_API char* cria_tokenizer_token(const cria_tokenizer* tokenizer, int32_t token, char** error);
/* As cria_render_chat, except that it knows no context, and so drops no message. */
CRIA_API char* cria_tokenizer_render_chat(const cria_tokenizer* tokenizer, const char* request,
                                          char** error);

/* The rest are in libcria_hub, and do what cria/hub.h says. `options` may be NULL, or have
 * "revision", "weights" and "retries". The events are {"log": NOTICE} and {"file": NAME,
 * "received_bytes": ..., "total_bytes": ...}. */

/* The model's path, as it is and not as JSON. */
CRIA_API char* cria_hub_resolve(const char* model, const char* options,
                                cria_event_callback on_event, void* user_data, char** error);
CRIA_API cria_hub_preview* cria_hub_preview_open(const char* model, const char* options,
                                                 cria_event_callback on_event, void* user_data,
                                                 char** error);
/* Not to be freed. The text and the folder last as long as the preview. */
CRIA_API const char* cria_hub_preview_path(const cria_hub_preview* preview);
CRIA_API uint64_t cria_hub_preview_download_bytes(const cria_hub_preview* preview);
/* Takes NULL. */
CRIA_API void cria_hub_preview_close(cria_hub_preview* preview);
/* [{"name": ..., "revision": ..., "path": ..., "bytes": ...}, ...] */
CRIA_API char* cria_hub_cached_models(char** error);

#ifdef __cplusplus
}
#endif

#endif
