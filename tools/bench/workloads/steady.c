// Steady runs a chain of multiplications in each of three functions.
//
//	steady FIRST SECOND THIRD [JITTER]
//
// The first three are thousands of steps. With JITTER, each run does up to that many percent more, at random.
#include <stdlib.h>
#include <sys/random.h>

#define CHAIN(name, factor) \
	__attribute__((noinline)) unsigned long name(unsigned long x, long steps) { \
		while (steps--) x = x * factor + 1; \
		return x; \
	}

CHAIN(first, 6364136223846793005UL)
CHAIN(second, 2862933555777941757UL)
CHAIN(third, 3202034522624059733UL)

volatile unsigned long sink;

int main(int argc, char **argv) {
	unsigned draw = 0;
	if (argc < 4 || getrandom(&draw, sizeof draw, 0) < 0) return 1;
	long scale = 1000 + (argc > 4 ? draw % (10 * atoi(argv[4]) + 1) : 0);
	sink = first(sink, scale * atol(argv[1]));
	sink = second(sink, scale * atol(argv[2]));
	sink = third(sink, scale * atol(argv[3]));
	return 0;
}
