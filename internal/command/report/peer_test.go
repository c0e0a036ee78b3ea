package report

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestCorpus(t *testing.T) {
	dir := testenv.Corpus(t)
	expected, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(expected)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		path := filepath.Join(dir, fields[0])
		if got := report("-f", "-i", path); got.Status != 0 || !strings.Contains(got.Stdout, "%  ") {
			t.Errorf("%s: no report: %s", fields[0], got.Stderr)
		}
		total := 0
		for row := range strings.Lines(report("-f", "-i", path, "-qn", "-t,", "-s", "sym", "--no-children", "--no-group", "-g", "none").Stdout) {
			if cells := strings.Split(row, ","); len(cells) > 1 {
				n, err := strconv.Atoi(cells[1])
				check(t, err)
				total += n
			}
		}
		if strconv.Itoa(total) != fields[1] {
			t.Errorf("%s: the rows hold %d samples, want %s", fields[0], total, fields[1])
		}
	}
}

const peerWorkload = `
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile long sink;
namespace work {
template <int N> void spin() { for (long i = 0; i < N * 3000000L; i++) sink++; }
void recurse(int depth) { depth ? recurse(depth - 1) : spin<2>(); }
void *run(void *) { spin<1>(); recurse(3); for (int i = 0; i < 20000; i++) getppid(); return 0; }
}
int main() {
	pid_t child = fork();
	pthread_t thread;
	pthread_create(&thread, 0, work::run, 0);
	work::spin<3>();
	pthread_join(thread, 0);
	if (child) wait(0);
}`

// shares reads the rows of report -n --sort comm,dso,sym. It leaves out unnamed
// addresses, and the PLT, which perf 6.1 misnames.
func shares(t *testing.T, table string) map[string]string {
	t.Helper()
	rows := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^ +([\d.% ]+\d)  (\S+) +(\S+) +\[.\] (.*?) *$`).FindAllStringSubmatch(table, -1) {
		if name := m[4]; !strings.HasPrefix(name, "0") && !strings.HasSuffix(name, "plt") && name != "_init" {
			rows[fmt.Sprint(m[2], " ", m[3], " ", name)] += strings.Join(strings.Fields(m[1]), " ")
		}
	}
	if rows["work work work::spin<3>"] == "" {
		t.Fatalf("the workload is missing from:\n%s", table)
	}
	return rows
}

// Each tool records, in each form, and both must read the same shares from it.
func TestSameSharesAsPerf(t *testing.T) {
	perf, sideband := testenv.Tool(t, "perf"), testenv.Sideband(t)
	testenv.NeedRoot(t)
	workload := testenv.Compile(t, "work.cc", peerWorkload, "-O0", "-fno-omit-frame-pointer", "-pthread")
	t.Setenv("HOME", t.TempDir())
	for name, recorder := range map[string]string{"perf": perf, "sideband": sideband} {
		for _, form := range []string{`-o "$2"`, `-z -o "$2"`, `-o - >"$2"`} {
			t.Run(name+" "+form, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "perf.data")
				testenv.Run(t, "sh", "-c", `"$0" record --no-bpf-event -e cpu-clock -g `+form+` "$1"`, recorder, workload, path)
				read := func(tool string, flags ...string) string {
					cmd := exec.Command(tool, append([]string{"report", "--stdio", "-n", "-g", "none", "-i", path}, flags...)...)
					result := testenv.Try(t, cmd)
					if result.Status != 0 {
						t.Fatalf("%v: %s", cmd, result.Stderr)
					}
					return result.Stdout
				}
				if diff := cmp.Diff(shares(t, read(perf, "--no-children")), shares(t, read(sideband, "--no-children"))); diff != "" {
					t.Errorf("own shares (-perf +sideband):\n%s", diff)
				}
				// perf shows no children for a pipe, and credits a call that ends a function,
				// as some in the kernel do, to the next function.
				theirs, ours := shares(t, read(perf)), shares(t, read(sideband))
				for row, want := range theirs {
					if strings.Contains(row, "work::") && ours[row] != want && !strings.HasPrefix(form, "-o -") {
						t.Errorf("%s with children: got %q, want %q", row, ours[row], want)
					}
				}
				samples := regexp.MustCompile(`SAMPLE events: +\d+`)
				if theirs, ours := samples.FindString(read(perf, "--stats")), samples.FindString(read(sideband, "--stats")); theirs != ours || ours == "" {
					t.Errorf("got %q, want %q", ours, theirs)
				}
			})
		}
	}
}

func TestARebuiltBinaryGivesNoNames(t *testing.T) {
	sideband := testenv.Sideband(t)
	const source = "volatile long n; void NAME(void) { while (n < 30000000) n++; } int main(void) { NAME(); }"
	// A build id does not cover symbol names, so the second build must differ in more.
	first, second := testenv.Compile(t, "app.c", source, "-DNAME=original"), testenv.Compile(t, "app.c", source, "-DNAME=impostor", "-g")
	path := filepath.Join(t.TempDir(), "perf.data")
	t.Setenv("HOME", t.TempDir())
	testenv.Run(t, sideband, "record", "-e", "cpu-clock:u", "-o", path, first)
	if got := report("-i", path); !strings.Contains(got.Stdout, "[.] original") {
		t.Fatalf("got %+v", got)
	}
	check(t, os.Rename(second, first))
	if got := report("-i", path); strings.Contains(got.Stdout, "impostor") {
		t.Errorf("got %+v", got)
	}
}
