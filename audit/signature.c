#include "audit/signature.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdio.h>

#include "audit/events.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

enum {
    KEY_FILE_MAX_BYTES = 64 * 1024
};

/* A key is as long as a digest, and a signature is two. */
struct raw_signature {
    struct digest halves[2];
};

struct message {
    char text[96];
};

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

static struct message message_for(const char *head)
{
    struct message message;
    (void)snprintf(message.text, sizeof message.text, "tasktrail-head-1 %s", head);
    return message;
}

void signature_key_free(EVP_PKEY *key)
{
    EVP_PKEY_free(key);
}

/* OpenSSL would otherwise ask on the terminal. */
static int give_no_passphrase(UNUSED char *text, UNUSED int size, UNUSED int writing, UNUSED void *context)
{
    return -1;
}

static EVP_PKEY *parse_key(const struct buffer *pem, bool private_key)
{
    BIO *source = BIO_new_mem_buf(buffer_text(pem), (int)pem->size);
    EVP_PKEY *key = source ? (private_key ? PEM_read_bio_PrivateKey
                                          : PEM_read_bio_PUBKEY)(source, NULL, give_no_passphrase, NULL)
                           : NULL;
    BIO_free(source);
    ERR_clear_error();
    return key;
}

int signature_key_load(const char *path, bool private_key, EVP_PKEY **out, struct tt_error *error)
{
    AUTO_BUFFER struct buffer pem = {0};
    TRY(fs_read_file(AT_FDCWD, path, KEY_FILE_MAX_BYTES, &pem, error));
    errno = 0;
    CLEANUP(signature_key_free_p) EVP_PKEY *key = private_key ? NULL : parse_key(&pem, false);
    if (!key)
        key = parse_key(&pem, true);
    if (pem.data)
        explicit_bzero(pem.data, pem.size);
    if (!key && errno == ENOMEM)
        return error_no_memory(error);
    if (!key || EVP_PKEY_get_base_id(key) != EVP_PKEY_ED25519)
        return error_set(error, TT_INVALID, "%s is not %s; make one with '%s'", path,
                         private_key ? "an Ed25519 private key in PEM, with no passphrase"
                                     : "an Ed25519 public key in PEM",
                         private_key ? "openssl genpkey -algorithm ed25519 -out KEY.pem"
                                     : "openssl pkey -in KEY.pem -pubout -out PUBLIC.pem");
    *out = TAKE(key);
    return 0;
}

int signature_key_name(const EVP_PKEY *key, struct digest_hex *out, struct tt_error *error)
{
    struct digest raw;
    size_t size = sizeof raw;
    if (EVP_PKEY_get_raw_public_key(key, raw.bytes, &size) != 1)
        return error_library(error, "OpenSSL cannot give the public key");
    *out = digest_hex(raw);
    return 0;
}

int signature_make(EVP_PKEY *key, const char *head, json_t **out, struct tt_error *error)
{
    struct digest_hex name;
    TRY(signature_key_name(key, &name, error));
    struct message message = message_for(head);
    struct raw_signature raw;
    size_t size = sizeof raw;
    CLEANUP(EVP_MD_CTX_free_p) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, (unsigned char *)&raw, &size, (const unsigned char *)message.text,
                       strlen(message.text)) != 1)
        return error_library(error, "OpenSSL cannot sign with this key");
    *out = json_pack("{ss ss+}", "public_key", name.text, "signature", digest_hex(raw.halves[0]).text,
                     digest_hex(raw.halves[1]).text);
    return allocated(*out, error);
}

static bool parse_signature(const char *text, struct raw_signature *out)
{
    struct digest_hex first;
    if (!text || strlen(text) != 2 * sizeof *out)
        return false;
    (void)snprintf(first.text, sizeof first.text, "%.64s", text);
    return digest_parse(first.text, &out->halves[0]) &&
           digest_parse(text + strlen(first.text), &out->halves[1]);
}

int signature_check(const json_t *signature, const char *head, struct tt_error *error)
{
    struct digest raw_key;
    struct raw_signature raw;
    struct message message = message_for(head);
    const char *name = json_get_text(signature, "public_key");
    if (!digest_parse(name, &raw_key) || !text_equal(name, digest_hex(raw_key).text) ||
        !parse_signature(json_get_text(signature, "signature"), &raw))
        return error_set(error, TT_DAMAGED, "a signature is malformed");

    CLEANUP(signature_key_free_p)
    EVP_PKEY *key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, raw_key.bytes, sizeof raw_key);
    CLEANUP(EVP_MD_CTX_free_p) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!key || !context || EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) != 1)
        return error_library(error, "OpenSSL cannot check Ed25519 signatures");
    errno = 0;
    int verdict = EVP_DigestVerify(context, (const unsigned char *)&raw, sizeof raw,
                                   (const unsigned char *)message.text, strlen(message.text));
    ERR_clear_error();
    if (verdict != 1 && errno == ENOMEM)
        return error_no_memory(error);
    return verdict == 1 ? 0
                        : error_set(error, TT_DAMAGED, "the signature by key %s does not fit the head", name);
}

int audit_signatures(struct database *trail, int64_t chain, json_t **out, struct tt_error *error)
{
    return database_rows(
        trail, "SELECT public_key, signature FROM trail_signatures WHERE chain = ?1 ORDER BY public_key",
        ARGS(ARG_INT(chain)), out, error);
}

int audit_signature_add(struct database *trail, int64_t chain, const json_t *signature,
                        struct tt_error *error)
{
    struct chain_head head;
    TRY(audit_head(trail, chain, &head, error));
    TRY(signature_check(signature, head.hash.text, error));
    AUTO_JSON json_t *existing = NULL;
    TRY(audit_signatures(trail, chain, &existing, error));
    JSON_EACH(other, existing)
        if (text_equal(json_get_text(other, "public_key"), json_get_text(signature, "public_key")))
            return 0;
    AUTO_JSON json_t *body = json_pack("{sI ss ss}", "session", (json_int_t)chain, "head", head.hash.text,
                                       "at", clock_timestamp_now().text);
    TRY(json_merge(body, json_pick(signature, "public_key", "signature"), error));
    return audit_append(trail, LEDGER_CHAIN, "session_sign", body, error);
}
