// This program stands on the PATH as perf while perf's shell tests run. Many of them take their workloads from
// `perf test`, which neither sideband nor perf 6.1 has. It supplies the two usual ones, answers `perf check`,
// gives `perf bench` to Debian's perf, and passes all else to the tool that is being tested.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t expired;

static void expire(int number) { expired = number; }

// The tests look for these two names.
__attribute__((noipa)) void noploop(void) { while (!expired) {} }
__attribute__((noipa)) void *test_loop(void *unused) { while (!expired) {} return unused; }

static int work(const char *name, const char *seconds)
{
	pthread_t second;
	signal(SIGALRM, expire);
	alarm(seconds && atoi(seconds) > 0 ? atoi(seconds) : 1);
	if (!strcmp(name, "noploop") || !strcmp(name, "sqrtloop")) {
		noploop();
		return 0;
	}
	if (!strcmp(name, "thloop") && !pthread_create(&second, NULL, test_loop, NULL)) {
		test_loop(NULL);
		return pthread_join(second, NULL);
	}
	fprintf(stderr, "no workload %s\n", name);
	return 1;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	if (!strcmp(command, "test") && argc > 3 && !strcmp(argv[2], "-w"))
		return work(argv[3], argv[4]);
	if (!strcmp(command, "test")) // A test asks which symbols the workloads have.
		return puts(" noploop\n test_loop") < 0;
	if (!strcmp(command, "check")) // A test asks whether tracepoints can be recorded.
		return 0;
	const char *tool = getenv(strcmp(command, "bench") ? "PEER_TOOL" : "PEER_BENCH");
	if (tool)
		execv(tool, argv);
	perror("cannot run the tool");
	return 127;
}
