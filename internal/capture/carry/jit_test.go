package carry_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const script = `function hotLoop(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) % 1000003;
  return sum;
}
while (process.cpuUsage().user < 400000) hotLoop(100000);
`

func nodeDesk(t *testing.T) (*desk, string) {
	node, d := testenv.Tool(t, "node"), newDesk(t)
	d.must(os.WriteFile(d.path("hot.js"), []byte(script), 0o600))
	return d, node
}

func firstRow(report string) string {
	for line := range strings.Lines(report) {
		if line[0] != '#' && line != "\n" {
			return line
		}
	}
	return ""
}

func TestNodePerfMapInAContainer(t *testing.T) {
	d, node := nodeDesk(t)
	d.record(append([]string{"-g"}, contained(t, d.path("hot.js"), "exec "+node+" --perf-basic-prof app")...)...)
	d.expect(firstRow(d.report("--no-children", "-g", "none").Stdout), "[JIT] tid", "hotLoop")
}

func TestNodeJITDump(t *testing.T) {
	d, node := nodeDesk(t)
	d.record("-k", "mono", node, "--perf-prof", "hot.js")
	d.expect(firstRow(d.elsewhere().Stdout), "hotLoop")
	// Some versions write no usable lines, and then a row is the function and an offset.
	if row := firstRow(d.elsewhere("--sort", "srcline", "--dsos", jitOf(d)).Stdout); !strings.Contains(row, "hotLoop") {
		d.expect(row, "hot.js:")
	}
}

func jitOf(d *desk) string {
	dumps, _ := filepath.Glob(d.path("jit-*.dump"))
	return "[JIT] tid " + strings.Trim(filepath.Base(dumps[0]), "jit-.dump")
}

func TestNodeRecordedByPerf(t *testing.T) {
	d, node := nodeDesk(t)
	d.run(testenv.Tool(t, "perf"), "record", "-N", "-k", "mono", "-e", "cpu-clock:u", "-o", "perf.data", node, "--perf-prof", "hot.js")
	d.expect(firstRow(d.report().Stdout), "hotLoop")
	dumps, _ := filepath.Glob(d.path("jit-*.dump"))
	d.must(os.Remove(dumps[0]))
	d.expect(d.report().Stderr, "no symbols for the JIT code", dumps[0]+" does not exist")
}

// reuser runs two functions at one address, and describes them only as it exits.
const reuser = `
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
static const unsigned char loop[8] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; // dec %rdi; jnz; ret
#else
static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; // subs x0, x0, 1; b.ne; ret
#endif
int main(void) {
	char path[32];
	sprintf(path, "jit-%d.dump", getpid());
	FILE *dump = fopen(path, "w+");
	uint32_t header[10] = {0x4a695444, 1, 40};
	fwrite(header, sizeof header, 1, dump);
	mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, loop, sizeof loop);
	__builtin___clear_cache(code, code + sizeof loop);
	for (int i = 0; i < 2; i++) {
		struct timespec now;
		clock_gettime(CLOCK_MONOTONIC, &now);
		struct { uint32_t kind, size; uint64_t time, task, vma, addr, length, index; char name[8], code[16]; } load =
			{0, sizeof load, now.tv_sec * 1000000000ull + now.tv_nsec, 0, (uintptr_t)code, (uintptr_t)code, 16, i};
		strcpy(load.name, i ? "shorter" : "longer");
		fwrite(&load, sizeof load, 1, dump);
		while (clock() < (3 + i) * CLOCKS_PER_SEC / 3) ((void (*)(long))code)(1000000);
	}
	return 0;
}`

func TestReusedAddressIsNamedByTime(t *testing.T) {
	app, d := testenv.Compile(t, "reuser.c", reuser), newDesk(t)
	d.must(os.WriteFile(d.path("stream"), []byte(d.record("-k", "mono", "-o", "-", app).Stdout), 0o600))
	for _, line := range []string{"$0 report --symfs /none -i stream", "cat stream | $0 report --symfs /none -i -"} {
		report := d.run("sh", "-c", line, built.path).Stdout
		d.expect(firstRow(report), "[.] longer")
		d.expect(report, "[.] shorter")
	}
	d.record(app)
	result := d.report()
	d.expect(result.Stdout, "!longer", "!shorter")
	d.expect(result.Stderr, "-k mono")
}
