package lockcmd_test

import (
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// figures matches a row's count, and its total and longest wait.
const figures = `(?m)^ *(\d+) +([\d.]+ \w+) +([\d.]+ \w+) +[\d.]+ \w+ +`

func nanoseconds(text string) float64 {
	number, unit, _ := strings.Cut(text, " ")
	n, _ := strconv.ParseFloat(number, 64)
	return n * map[string]float64{"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit]
}

type sum struct{ count, total float64 }

// sums adds up the rows by the first word after their figures: a thread, or a type of lock.
func sums(text string) map[string]sum {
	byWord := map[string]sum{}
	for _, row := range regexp.MustCompile(figures+`(\S+)`).FindAllStringSubmatch(text, -1) {
		count, _ := strconv.ParseFloat(row[1], 64)
		s := byWord[row[4]]
		byWord[row[4]] = sum{s.count + count, s.total + nanoseconds(row[2])}
	}
	return byWord
}

// mapper has threads fight for their address space, until one has had to sleep for it.
const mapper = `
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
volatile int done;
void *churn(void *unused) {
	for (struct rusage usage; !done; done |= usage.ru_nvcsw > 5) {
		munmap(mmap(0, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 1 << 20);
		getrusage(RUSAGE_THREAD, &usage);
	}
	return 0;
}
int main(void) {
	pthread_t threads[4];
	for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, churn, 0);
	for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}`

func TestKernelLocksAgreeWithPerf(t *testing.T) {
	perf, sideband := testenv.Tool(t, "perf"), testenv.Sideband(t)
	testenv.Mounts(t)
	program := testenv.Compile(t, "mapper.c", mapper, "-pthread")
	for _, recorder := range [][]string{{perf, "lock", "record"}, {sideband, "lock", "record", "--no-futex"}} {
		path := filepath.Join(t.TempDir(), "perf.data")
		testenv.Run(t, recorder[0], append(recorder[1:], "-N", "-o", path, "--", program)...)
		for _, by := range []string{"--threads", "--key=contended"} {
			result := testenv.Run(t, perf, "lock", "contention", by, "-i", path)
			theirs := sums(result.Stdout + result.Stderr)
			text := testenv.Run(t, sideband, "lock", "contention", by, "-i", path).Stdout
			ours := sums(text)
			if by == "--key=contended" { // perf gives all the waits of one stack the type of the first.
				ours, theirs = together(ours), together(theirs)
				if !regexp.MustCompile(`rwsem:[RW] +\w*m(un)?map|rwsem:[RW] +\w*populate`).MatchString(text) {
					t.Errorf("no caller is one that maps memory:\n%s", text)
				}
			}
			for word, want := range theirs {
				if got := ours[word]; got.count != want.count || math.Abs(got.total-want.total) > 0.01*want.total {
					t.Errorf("recorded by %s, with %s, %s has %v, and in perf %v", recorder[0], by, word, got, want)
				}
			}
			if len(theirs) == 0 || len(ours) != len(theirs) {
				t.Errorf("with %s we have %v, and perf %v", by, ours, theirs)
			}
		}
	}
}

func together(byWord map[string]sum) map[string]sum {
	var all sum
	for _, s := range byWord {
		all = sum{all.count + s.count, all.total + s.total}
	}
	return map[string]sum{"all": all}
}

// holder keeps a mutex for 100 ms after another thread has gone to sleep on it. It prints the
// mutex's address, and the nanoseconds that the other thread took to get it.
const holder = `
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
volatile int status = -1;
long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
void *contender(void *unused) {
	status = open("/proc/thread-self/stat", O_RDONLY);
	long start = now();
	pthread_mutex_lock(&mutex);
	printf("%p %ld", &mutex, now() - start);
	return 0;
}
int main(void) {
	pthread_t thread;
	pthread_mutex_lock(&mutex);
	pthread_create(&thread, 0, contender, 0);
	for (char text[99] = ""; !strstr(text, ") S"); usleep(1000)) pread(status, text, 98, 0);
	usleep(100000);
	pthread_mutex_unlock(&mutex);
	pthread_join(thread, 0);
}`

func TestAFutexHasItsAddressItsStackAndItsWait(t *testing.T) {
	program := testenv.Compile(t, "holder.c", holder, "-O1", "-pthread")
	testenv.Mounts(t)
	sideband, path := testenv.Sideband(t), filepath.Join(t.TempDir(), "perf.data")
	address, took, _ := strings.Cut(testenv.Run(t, sideband, "lock", "record", "-o", path, program).Stdout, " ")
	text := testenv.Run(t, sideband, "lock", "contention", "-i", path).Stdout
	row := regexp.MustCompile(figures + address + ` .*\n(?:\t.*\n)*\t+contender\n`).FindStringSubmatch(text)
	if row == nil || row[1] != "1" || nanoseconds(row[2]) < 99e6 || nanoseconds(row[2]) > 1.01*nanoseconds(took+" ns") {
		t.Errorf("want one wait at %s in contender, from 100 ms to %s ns:\n%s", address, took, text)
	}
}

func TestEveryKernelRecordsWhatItCan(t *testing.T) {
	testenv.NeedGuest(t)
	sideband, path := testenv.Sideband(t), filepath.Join(t.TempDir(), "perf.data")
	// The threads of Go's runtime sleep on futexes.
	testenv.Run(t, sideband, "lock", "record", "--no-bpf-event", "--call-graph", "fp", "-o", path,
		sideband, "stat", "sleep", "0.1")
	text := testenv.Run(t, sideband, "lock", "contention", "-t", "-i", path).Stdout
	if _, futexes, _ := strings.Cut(text, "User space"); len(sums(futexes)) == 0 {
		t.Errorf("no thread waited for a futex:\n%s", text)
	}
}
