/* Who may call what: bearer tokens, CORS, and the Host header. */
#pragma once

#include "server/config.h"
#include "server/http/route.h"

struct auth {
    const struct config *config;
    char *token, *read_token; /* with no `token`, anyone on this machine may do anything */
};

/* Takes the tokens from the settings. If one is needed and none is given, it is kept in the data
 * folder. Call auth_clear even if this fails. */
bool auth_init(struct auth *auth, const struct config *config, bool loopback, struct error *error);
void auth_clear(struct auth *auth);

/* Without a token, refuses what a web page could send. Lets an allowed origin read the reply. */
bool auth_check_origin(const struct auth *auth, struct request *request, struct error *error);
/* Refuses a request whose access, from auth_access, is less than `needed`. */
bool auth_check_token(struct request *request, enum access needed, struct error *error);
/* The most that the request's token allows. */
enum access auth_access(const struct auth *auth, const struct request *request);
/* Adds the answer to a browser's preflight, if the request's origin is allowed. */
void auth_answer_preflight(const struct auth *auth, struct request *request, const char *methods);
