// Four workers handle orders. They are slow while the CPU is idle:
// docs/guides/slow-but-idle.md finds out why.
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER;

static void price_order(void) {
	for (volatile int i = 0; i < 1000000; i++) {}
}

// This stands for a request to another service.
static void charge_card(void) {
	usleep(20000);
}

static void reserve_stock(void) {
	pthread_mutex_lock(&stock);
	charge_card();
	pthread_mutex_unlock(&stock);
}

static void *worker(void *unused) {
	for (int order = 0; order < 10; order++) {
		price_order();
		reserve_stock();
	}
	return unused;
}

int main(void) {
	pthread_t workers[4];
	for (int i = 0; i < 4; i++)
		pthread_create(&workers[i], NULL, worker, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(workers[i], NULL);
}
