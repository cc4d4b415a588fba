// Compiles TRE's sources, which tools/fetch.py brings, with Tenon's allocator.
#include "ops/text/automaton.h"

#include <string.h>

#ifdef TENON_TRE

// TRE's allocator takes no context, so the compiler's arenas are found here.
static _Thread_local Arena *lasting_arena;
static _Thread_local Arena *scratch_arena;

// A block keeps its size in front of it, for when it grows.
static void *scratch_resize(void *old, size_t size) {
    size_t *block = ARENA_NEW(scratch_arena, size_t, (size / sizeof *block) + 3);
    if (!block) {
        return NULL;
    }
    block[1] = size;
    return old ? memcpy(block + 2, old, ((size_t *)old)[-1]) : block + 2;
}

// NOLINTBEGIN(bugprone-suspicious-include,bugprone-reserved-identifier,readability-identifier-naming)
// clang-format off
#undef NDEBUG
#define NDEBUG // its assertions would abort
#define HAVE_WCHAR_H 1
#define HAVE_WCTYPE_H 1
#define TRE_WCHAR 1
#define TRE_REGEX_T_FIELD value
#define TRE_VERSION ""
#define _XMALLOC_H // in place of that header come the macros below

// The patterns name no classes and ignore no case, so the C library's tables need not be linked.
#define HAVE_ISWCTYPE 1
#define HAVE_WCTYPE 1
#include <lib/tre-internal.h>
#undef tre_ctype
#undef tre_isctype
#undef tre_isalnum
#undef tre_islower
#undef tre_isupper
#undef tre_isxdigit
#undef tre_tolower
#undef tre_toupper
#define tre_ctype(name) 0
#define tre_isctype(symbol, class) 0
#define tre_isalnum(symbol) 0
#define tre_islower(symbol) 0
#define tre_isupper(symbol) 0
#define tre_isxdigit(symbol) 0
#define tre_tolower(symbol) (symbol)
#define tre_toupper(symbol) (symbol)

// The parser's memory is needed only while compiling.
#define xmalloc(size) scratch_resize(NULL, size)
#define xcalloc(count, size) scratch_resize(NULL, (count) * (size))
#define xrealloc(old, size) scratch_resize(old, size)
#define xfree(block) (void)(block)
#include <lib/tre-stack.c>
#include <lib/tre-mem.c>
#include <lib/tre-ast.c>
#include <lib/tre-parse.c>

#undef xmalloc
#undef xcalloc
#define xmalloc(size) arena_allocate(lasting_arena, 1, size)
#define xcalloc(count, size) arena_allocate(lasting_arena, count, size)
#include <lib/tre-compile.c>

#undef xmalloc
#undef xfree
#define xmalloc(size) memory_allocate(size)
#define xfree(block) memory_free(block)
#include <lib/tre-match-parallel.c>
// clang-format on
// NOLINTEND(bugprone-suspicious-include,bugprone-reserved-identifier,readability-identifier-naming)

enum { MOST_TAGS = 8 }; // positions that a match records; without groups there are few

Status automaton_compile(const Symbol *pattern, int length, Arena *lasting, Arena *scratch,
                         const Automaton **automaton) {
    regex_t compiled = {0};
    lasting_arena = lasting;
    scratch_arena = scratch;
    int error = tre_compile(&compiled, pattern, (size_t)length, REG_EXTENDED);
    *automaton = compiled.value;
    if (error == REG_ESPACE) {
        return fail_memory();
    }
    return error == REG_OK && (*automaton)->num_tags <= MOST_TAGS
               ? TENON_OK
               : fail(TENON_ERROR_UNSUPPORTED, "TRE cannot compile it (error %d)", error);
}

Status automaton_search(const Automaton *automaton, const Symbol *text, int length, int *start,
                        int *end) {
    int tags[MOST_TAGS] = {0};
    int result = tre_tnfa_run_parallel(automaton, text, length, STR_WIDE, tags, 0, end);
    *start = result == REG_OK ? tags[automaton->submatch_data[0].so_tag] : -1;
    return result == REG_ESPACE ? fail_memory() : TENON_OK;
}

#else

Status automaton_compile(const Symbol *pattern, int length, Arena *lasting, Arena *scratch,
                         const Automaton **automaton) {
    (void)pattern, (void)length, (void)lasting, (void)scratch, (void)automaton;
    return fail(TENON_ERROR_UNSUPPORTED, "this build of Tenon has no regular expressions; build it "
                                         "where cargo 1.82 or later can fetch the library TRE");
}

Status automaton_search(const Automaton *automaton, const Symbol *text, int length, int *start,
                        int *end) {
    (void)automaton, (void)text, (void)length;
    *start = *end = -1;
    return TENON_ERROR_UNSUPPORTED;
}

#endif
