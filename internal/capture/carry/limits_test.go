package carry_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// piece is a program or a library that has no frame pointers, and runs for two milliseconds.
const piece = `
#include <time.h>
volatile long sink;
__attribute__((noinline)) void leaf(void) { for (int i = 0; i < 50000; i++) sink += i; }
__attribute__((noinline)) void outer(void) { for (long end = clock() + 2000; clock() < end;) leaf(); }
int main(void) { outer(); return 0; }`

// copier makes copies of a piece, each with a build id of its own, and loads or runs them.
// It prints the most descriptors that its parent had at one time, and the most of deleted files.
const copier = `
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static int most, most_deleted;
static void count(void) {
	char path[64], target[4096];
	sprintf(path, "/proc/%d/fd", getppid());
	DIR *dir = opendir(path);
	int all = 0, deleted = 0;
	for (struct dirent *e; (e = readdir(dir));) {
		long n = readlinkat(dirfd(dir), e->d_name, target, sizeof target);
		all += n > 0;
		deleted += n > 0 && memmem(target, n, "(deleted)", 9) && memmem(target, n, "/copy", 5);
	}
	closedir(dir);
	if (all > most) most = all;
	if (deleted > most_deleted) most_deleted = deleted;
}
int main(int n, char **v) {
	static char image[1 << 20];
	long size = read(open(v[2], O_RDONLY), image, sizeof image);
	char *id = (char *)memmem(image, size, "\x14\0\0\0\3\0\0\0GNU", 12) + 12, path[32];
	for (int i = 0; i < atoi(v[3]); i++) {
		memcpy(id, &i, sizeof i);
		sprintf(path, "./copy%d", i);
		int fd = open(path, O_WRONLY | O_CREAT, 0700), status;
		if (write(fd, image, size) != size || close(fd)) return 1;
		if (!strcmp(v[1], "load")) {
			((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "outer"))();
		} else if (!fork()) {
			return execl(path, path, NULL);
		} else if (wait(&status) < 0 || status) {
			return 1;
		}
		// A recorder on a busy machine must have had its chance to open the file.
		sprintf(path, "./copy%d", i - 100);
		if (!strcmp(v[1], "delete") && i >= 100) unlink(path);
		if (i % 10 == 0) count();
	}
	printf("%d %d\n", most, most_deleted);
	return 0;
}`

const copies = 400

// limited runs sideband with a limit on descriptors.
func (d *desk) limited(limit int, args ...string) testenv.Result {
	d.Helper()
	script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, limit)
	return d.run("sh", append([]string{"-c", script, built.path}, args...)...)
}

// recordCopies records the copier, with a limit on the descriptors besides those of events.
func (d *desk) recordCopies(limit int, mode string, flags ...string) (descriptors, deleted int) {
	d.Helper()
	compiler := []string{"-O1", "-fomit-frame-pointer", "-Wl,--build-id=sha1"}
	if mode == "load" {
		compiler = append(compiler, "-shared", "-fPIC", "-Wl,-Bsymbolic")
	}
	command := []string{
		testenv.Compile(d.T, "copier.c", copier), mode,
		testenv.Compile(d.T, "piece.c", piece, compiler...), strconv.Itoa(copies),
	}
	result := d.limited(limit+eventDescriptors(), recordArgs(append(flags, command...)...)...)
	d.expect(result.Stderr, "!lacks symbols")
	_, err := fmt.Sscan(result.Stdout, &descriptors, &deleted)
	d.must(err)
	return descriptors, deleted
}

// eventDescriptors returns how many a recording takes for its samples, its metadata and the kernel's code.
func eventDescriptors() int {
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	return 3 * len(cpus)
}

// wantNamedAndWhole checks that most copies were sampled in leaf, and that all such samples
// have their names and, with stacks, their callers.
func (d *desk) wantNamedAndWhole(stacks bool, files ...string) {
	d.Helper()
	hit := map[string]bool{}
	for _, file := range files {
		result := d.limited(64, "script", "-i", file, "-F", "ip,sym,dso", "--no-inline")
		d.expect(result.Stderr, "!too many open files", "!no symbols for "+d.dir)
		separator := "\n"
		if stacks {
			separator = "\n\n"
		}
		for sample := range strings.SplitSeq(result.Stdout, separator) {
			first := strings.Fields(sample)
			if len(first) < 3 || first[1] != "leaf" {
				continue
			}
			hit[first[2]] = true
			whole := strings.Contains(sample, " outer ") && strings.Contains(sample, " _start ")
			if stacks && !whole {
				d.Fatalf("a stack is cut:\n%s", sample)
			}
		}
	}
	if len(hit) < copies*9/10 {
		d.Errorf("leaf is named in %d of %d copies", len(hit), copies)
	}
}

func TestReadingManyLibrariesTakesFewDescriptors(t *testing.T) {
	d := newDesk(t)
	d.recordCopies(64, "load", "--no-symbols")
	d.wantNamedAndWhole(false, "perf.data")
}

func TestManyLibrariesInManyFilesTakeFewDescriptors(t *testing.T) {
	const limit = 256
	d := newDesk(t)
	descriptors, _ := d.recordCopies(limit, "load", "--call-graph", "unwind", "--switch-output=100K")
	if descriptors > limit/2+2*eventDescriptors() {
		t.Errorf("the recorder had %d descriptors", descriptors)
	}
	files, _ := filepath.Glob(d.path("perf.data.*"))
	if len(files) < 2 {
		t.Fatalf("the files are %q", files)
	}
	d.run("sh", "-c", "rm copy*")
	d.wantNamedAndWhole(true, files...)
}

func TestShortProgramsHaveWholeStacksWithFewDescriptors(t *testing.T) {
	d := newDesk(t)
	d.recordCopies(64, "run", "--call-graph", "unwind")
	d.run("sh", "-c", "rm copy*")
	d.wantNamedAndWhole(true, "perf.data")
}

func TestDeletedProgramsAreLetGo(t *testing.T) {
	d := newDesk(t)
	// Three quarters of them are deleted while the recorder runs.
	if _, deleted := d.recordCopies(800, "delete", "--call-graph", "unwind"); deleted > copies/4 {
		t.Errorf("the recorder had %d deleted programs open", deleted)
	}
	d.wantNamedAndWhole(true, "perf.data")
}
