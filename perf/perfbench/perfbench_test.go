package perfbench_test

import (
	"flag"
	"math"
	"os"
	"sort"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf/perfbench"
)

func Example() {
	benchmarkSearch := func(b *testing.B) {
		perfbench.Start(b, "cycles,instructions,page-faults")
		for b.Loop() {
			sort.Search(1<<20, func(i int) bool { return i > 12345 })
		}
	}
	testing.Benchmark(benchmarkSearch)
}

func fault(b *testing.B, pages int) {
	mem, err := unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		b.Fatal(err)
	}
	for i := range pages {
		mem[i*os.Getpagesize()] = 1
	}
	if err := unix.Munmap(mem); err != nil {
		b.Fatal(err)
	}
}

func TestFaultsPerOperation(t *testing.T) {
	before := flag.Lookup("test.benchtime").Value.String()
	if err := flag.Set("test.benchtime", "100x"); err != nil {
		t.Fatal(err)
	}
	defer flag.Set("test.benchtime", before) //nolint:errcheck // it was the flag's own value

	for name, benchmark := range map[string]func(*testing.B){
		"Loop": func(b *testing.B) {
			perfbench.Start(b, "page-faults:u", "LLC-prefetch-misses:u")
			for b.Loop() {
				fault(b, 10)
			}
		},
		"Pause and Reset": func(b *testing.B) {
			c := perfbench.Start(b, "page-faults:u")
			fault(b, 200)
			c.Reset()
			for range b.N {
				fault(b, 10)
				c.Pause()
				fault(b, 5)
				c.Resume()
			}
		},
	} {
		extra := testing.Benchmark(benchmark).Extra
		if got := extra["page-faults:u/op"]; math.Abs(got-10) > 0.9 {
			t.Errorf("%s: metrics %v, want 10 page faults", name, extra)
		}
	}
}

func TestNothingToCount(t *testing.T) {
	c := perfbench.Start(nil)
	if c != nil {
		t.Errorf("Start(nil) = %v", c)
	}
	for _, c := range []*perfbench.Counters{c, {}} {
		c.Pause()
		c.Resume()
		c.Reset()
	}
}
