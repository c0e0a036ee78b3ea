//go:build releases && compare

package promises

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var base = flag.String("base", "HEAD", "the commit whose output the checkout must match")

// Each is followed by the path of a recording.
var readingCommands = []string{
	"report -f -i",
	"report -f --no-children -g fractal,callee --no-inline -i",
	"report -f -g folded,0,count --max-stack 4 --time 10%-60% -i",
	"report -f -g none -n -s comm,tid,srcline -i",
	"report -f --loss --json -i",
	"script -f -i",
	"script -f --json --inline" + allSideRecords + " -i",
	"annotate -f --stdio --percent-limit 5 -l -i",
	"convert -f --to folded -i",
	"convert -f --to pprof -i",
	"convert -f --to firefox -i",
	"buildid-list -f --with-hits -i",
	"diff -f -p chains.data",
}

// TestSameOutput shows that a change alters no output, on new recordings of ours and perf's, and on the corpus.
// It is not part of CI, because a change may mean to.
func TestSameOutput(t *testing.T) {
	testenv.Mounts(t)
	current := checkout(t)
	old := build(t, current.source, *base)
	dir := t.TempDir()
	paths := recordEveryWay(t, old, dir)
	for _, method := range []string{"fp", "dwarf"} {
		path := filepath.Join(dir, "perf-"+method+".data")
		runIn(t, dir, testenv.Tool(t, "perf"), "record", "-N", "--call-graph", method, "-o", path, workload(t))
		paths = append(paths, path)
	}

	compare := func(t *testing.T, paths []string) {
		for _, path := range paths {
			for _, command := range readingCommands {
				wantSameOutput(t, old, current, dir, command+" "+path)
			}
		}
	}
	t.Run("new", func(t *testing.T) { compare(t, paths) })
	t.Run("corpus", func(t *testing.T) {
		paths, err := filepath.Glob(filepath.Join(testenv.Corpus(t), "*", "*.data*"))
		check(t, err)
		compare(t, paths)
	})
}

func wantSameOutput(t *testing.T, old, current version, dir, line string) {
	want := testenv.Try(t, old.command(t, dir, line))
	for _, procs := range []string{"GOMAXPROCS=1", "GOMAXPROCS=8"} {
		cmd := current.command(t, dir, line)
		cmd.Env = append(cmd.Env, procs)
		if got := testenv.Try(t, cmd); got != want {
			t.Errorf("%s sideband %s (-%s +checkout):\n%.2000s", procs, line, *base, cmp.Diff(want, got))
			return
		}
	}
}
