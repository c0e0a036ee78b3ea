// Two threads walk 12,000 call paths, 8 to 24 frames deep, through 3,000 functions,
// for the seconds given.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { functions = 3000, paths = 12000 };

typedef void function(unsigned seed, int depth);
static function *const table[functions];
static __thread volatile unsigned sink;

#define TEN(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7) m(p##8) m(p##9)
#define HUNDRED(m, p) TEN(m, p##0) TEN(m, p##1) TEN(m, p##2) TEN(m, p##3) TEN(m, p##4) \
	TEN(m, p##5) TEN(m, p##6) TEN(m, p##7) TEN(m, p##8) TEN(m, p##9)
#define THOUSAND(m, p) HUNDRED(m, p##0) HUNDRED(m, p##1) HUNDRED(m, p##2) HUNDRED(m, p##3) HUNDRED(m, p##4) \
	HUNDRED(m, p##5) HUNDRED(m, p##6) HUNDRED(m, p##7) HUNDRED(m, p##8) HUNDRED(m, p##9)
#define ALL(m) THOUSAND(m, f0) THOUSAND(m, f1) THOUSAND(m, f2)

#define DEFINE(name)                                                  \
	static void name(unsigned seed, int depth) {                  \
		seed = seed * 1664525 + 1013904223;                   \
		if (depth > 0)                                        \
			table[(seed >> 8) % functions](seed, depth - 1); \
		else                                                  \
			for (int i = 0; i < 20000; i++)               \
				sink++;                               \
		sink++;                                               \
	}
#define ENTRY(name) name,

ALL(DEFINE)
static function *const table[functions] = {ALL(ENTRY)};

static void *walk(void *start) {
	// walk and libc's start_thread make two frames.
	for (unsigned i = (unsigned long)start;; i++) {
		unsigned path = i % paths;
		table[path % functions](path * 2654435761u, 5 + path % 17);
	}
	return 0;
}

int main(int argc, char **argv) {
	pthread_t thread;
	if (argc != 2 || pthread_create(&thread, 0, walk, 0) || pthread_create(&thread, 0, walk, (void *)(paths / 2)))
		return 1;
	usleep(atof(argv[1]) * 1e6);
	return 0;
}
