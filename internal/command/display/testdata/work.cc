// Spends its time in two functions whose long names differ only in the middle, and in a thread with an awkward name.
#include <map>
#include <pthread.h>
#include <stdlib.h>
#include <string>
#include <time.h>
#include <vector>

#define KEEP __attribute__((noinline, noclone))
static volatile unsigned long sink;
static long limit;
struct Apple {};
struct Pear {};
using Names = std::map<std::string, std::vector<std::string>>;

template <class Before, class Fruit, class After> struct Crate {
	KEEP static void weigh(int n) {
		for (int i = 0; i < n; i++) sink = sink * 48271 + sizeof(Fruit);
	}
};

extern "C" KEEP void orchard() {
	Crate<Names, Apple, Names>::weigh(300000);
	Crate<Names, Pear, Names>::weigh(100000);
}

extern "C" KEEP void *helper(void *) {
	pthread_setname_np(pthread_self(), "\033[2J工作");
	while (clock() < limit)
		for (volatile int i = 0; i < 100000; i++) {}
	return 0;
}

int main(int, char **argv) {
	pthread_t id;
	limit = atol(argv[1]) * (CLOCKS_PER_SEC / 1000);
	pthread_create(&id, 0, helper, 0);
	while (clock() < limit) orchard();
	pthread_join(id, 0);
}
