/* A small Valkey module for the end-to-end suites. Like the search module, it has a data type of
 * its own and writes a field to every RDB file, so a server without it can load none of them. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct Context Context;
typedef struct Digest Digest;
typedef struct Io Io;
typedef struct Key Key;
typedef struct String String;
typedef struct Type Type;

enum { OK, FAILED };
enum { READ = 1, WRITE = 2 };
enum { HANDLE_ATOMIC_SLOT_MIGRATION = 1 << 5 };
enum { API_VERSION = 1, EMPTY_KEY = 0, BEFORE_KEYS = 1, ENCODING = 0 };

/* Version 2 of the server's structure, which is the first with fields outside keys. */
typedef struct {
    uint64_t version;
    void *(*rdb_load)(Io *, int);
    void (*rdb_save)(Io *, void *);
    void (*aof_rewrite)(Io *, String *, void *);
    size_t (*mem_usage)(const void *);
    void (*digest)(Digest *, void *);
    void (*free)(void *);
    int (*aux_load)(Io *, int, int);
    void (*aux_save)(Io *, int);
    int aux_save_triggers;
} TypeMethods;

typedef int Command(Context *, String **, int);

#define API(F)                                                                             \
    F(void *, Alloc, size_t)                                                               \
    F(void, AutoMemory, Context *)                                                         \
    F(int, CreateCommand, Context *, const char *, Command *, const char *, int, int, int) \
    F(Type *, CreateDataType, Context *, const char *, int, TypeMethods *)                 \
    F(String *, CreateStringFromString, Context *, const String *)                         \
    F(void, DigestAddLongLong, Digest *, long long)                                        \
    F(void, DigestEndSequence, Digest *)                                                   \
    F(void, EmitAOF, Io *, const char *, const char *, ...)                                \
    F(void, Free, void *)                                                                  \
    F(int, KeyType, Key *)                                                                 \
    F(int64_t, LoadSigned, Io *)                                                           \
    F(char *, LoadStringBuffer, Io *, size_t *)                                            \
    F(Type *, ModuleTypeGetType, Key *)                                                    \
    F(void *, ModuleTypeGetValue, Key *)                                                   \
    F(int, ModuleTypeSetValue, Key *, Type *, void *)                                      \
    F(Key *, OpenKey, Context *, String *, int)                                            \
    F(int, ReplicateVerbatim, Context *)                                                   \
    F(int, ReplyWithArray, Context *, long)                                                \
    F(int, ReplyWithError, Context *, const char *)                                        \
    F(int, ReplyWithLongLong, Context *, long long)                                        \
    F(int, ReplyWithNull, Context *)                                                       \
    F(int, ReplyWithString, Context *, String *)                                           \
    F(void, SaveSigned, Io *, int64_t)                                                     \
    F(void, SaveStringBuffer, Io *, const char *, size_t)                                  \
    F(void, SetModuleOptions, Context *, int)                                              \
    F(const char *, StringPtrLen, const String *, size_t *)                                \
    F(void, SetModuleAttribs, Context *, const char *, int, int)                           \
    F(int, StringToLongLong, const String *, long long *)                                  \
    F(int, WrongArity, Context *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
API(DECLARE)

static const char NAME[] = "tally";
static const char WRONG_TYPE[] = "WRONGTYPE Operation against a key holding the wrong kind of value";

static Type *tally_type;
static String **load_arguments;
static int load_argument_count;

static long long *new_tally(long long total) {
    long long *tally = Alloc(sizeof *tally);
    *tally = total;
    return tally;
}

/* The name follows each total, so that a tool which copies RDB files meets a string too. */
static void save_name(Io *io) { SaveStringBuffer(io, NAME, strlen(NAME)); }

static int load_name(Io *io) {
    size_t length;
    char *name = LoadStringBuffer(io, &length);
    int is_ours = length == strlen(NAME) && memcmp(name, NAME, length) == 0;
    Free(name);
    return is_ours ? OK : FAILED;
}

static void *rdb_load(Io *io, int encoding) {
    if (encoding != ENCODING) return NULL;
    long long total = LoadSigned(io);
    return load_name(io) == OK ? new_tally(total) : NULL;
}

static void rdb_save(Io *io, void *tally) {
    SaveSigned(io, *(long long *)tally);
    save_name(io);
}

static void aof_rewrite(Io *io, String *key, void *tally) {
    EmitAOF(io, "TALLY.ADD", "sl", key, *(long long *)tally);
}

static void digest(Digest *state, void *tally) {
    DigestAddLongLong(state, *(long long *)tally);
    DigestEndSequence(state);
}

static int aux_load(Io *io, int encoding, int when) {
    return encoding == ENCODING && when == BEFORE_KEYS ? load_name(io) : FAILED;
}

static void aux_save(Io *io, int when) {
    (void)when;
    save_name(io);
}

/* TALLY.ADD key n */
static int add(Context *context, String **words, int count) {
    if (count != 3) return WrongArity(context);
    AutoMemory(context);
    long long amount, total;
    if (StringToLongLong(words[2], &amount) != OK) {
        return ReplyWithError(context, "ERR value is not an integer or out of range");
    }
    Key *key = OpenKey(context, words[1], READ | WRITE);
    if (KeyType(key) == EMPTY_KEY) ModuleTypeSetValue(key, tally_type, new_tally(0));
    if (ModuleTypeGetType(key) != tally_type) return ReplyWithError(context, WRONG_TYPE);
    long long *tally = ModuleTypeGetValue(key);
    if (__builtin_add_overflow(*tally, amount, &total)) {
        return ReplyWithError(context, "ERR the total would overflow");
    }
    *tally = total;
    ReplicateVerbatim(context);
    return ReplyWithLongLong(context, total);
}

/* TALLY.GET key */
static int get(Context *context, String **words, int count) {
    if (count != 2) return WrongArity(context);
    AutoMemory(context);
    Key *key = OpenKey(context, words[1], READ);
    if (KeyType(key) == EMPTY_KEY) return ReplyWithNull(context);
    if (ModuleTypeGetType(key) != tally_type) return ReplyWithError(context, WRONG_TYPE);
    return ReplyWithLongLong(context, *(long long *)ModuleTypeGetValue(key));
}

/* TALLY.ARGS */
static int arguments(Context *context, String **words, int count) {
    (void)words;
    if (count != 1) return WrongArity(context);
    ReplyWithArray(context, load_argument_count);
    for (int i = 0; i < load_argument_count; i++) ReplyWithString(context, load_arguments[i]);
    return OK;
}

int ValkeyModule_OnLoad(Context *context, String **words, int count) {
    /* A context starts with the function that finds all the others. */
    int (*GetApi)(const char *, void *) = *(int (**)(const char *, void *))context;
#define FETCH(result, name, ...) \
    if (GetApi("ValkeyModule_" #name, &name) != OK) return FAILED;
    API(FETCH)
    SetModuleAttribs(context, NAME, 1, API_VERSION);

    TypeMethods methods = {
        .version = 2,
        .rdb_load = rdb_load,
        .rdb_save = rdb_save,
        .aof_rewrite = aof_rewrite,
        .digest = digest,
        .free = Free,
        .aux_load = aux_load,
        .aux_save = aux_save,
        .aux_save_triggers = BEFORE_KEYS,
    };
    tally_type = CreateDataType(context, "tallytype", ENCODING, &methods);
    if (tally_type == NULL ||
        CreateCommand(context, "tally.add", add, "write deny-oom fast", 1, 1, 1) != OK ||
        CreateCommand(context, "tally.get", get, "readonly fast", 1, 1, 1) != OK ||
        CreateCommand(context, "tally.args", arguments, "fast", 0, 0, 0) != OK) {
        return FAILED;
    }

    load_arguments = Alloc(sizeof *load_arguments * (size_t)(count + 1));
    load_argument_count = count;
    for (int i = 0; i < count; i++) load_arguments[i] = CreateStringFromString(NULL, words[i]);
    /* Valkey 9 moves slots atomically only if every module says that it copes. */
    if (count > 0 && strcmp(StringPtrLen(words[0], NULL), "atomic") == 0) {
        SetModuleOptions(context, HANDLE_ATOMIC_SLOT_MIGRATION);
    }
    return OK;
}
