package command

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var update = flag.Bool("update", false, "write what the stored recordings give")

// Each release leaves recordings in testdata, which are never changed or removed.
// Beside each stands what it must still give, with no file of its machine at hand.
func TestStoredRecordingsOpen(t *testing.T) {
	testenv.NeedHost(t)
	recordings, err := filepath.Glob("testdata/*.data")
	if err != nil || len(recordings) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	sideband, nothing := testenv.Sideband(t), " --symfs "+t.TempDir()
	t.Setenv("HOME", t.TempDir())
	for _, path := range recordings {
		var got strings.Builder
		for _, line := range []string{
			"evlist",
			"buildid-list",
			"report --loss --json",
			"report -q -n --no-children --no-inline -g folded,0,count" + nothing,
			"script --no-inline -G --ns" + nothing,
			"annotate --stdio -n -s burn_inner" + nothing,
		} {
			got.WriteString("$ " + strings.TrimSuffix(line, nothing) + "\n")
			got.WriteString(testenv.Run(t, sideband, append(strings.Fields(line), "-f", "-i", path)...).Stdout)
		}
		golden := strings.TrimSuffix(path, ".data") + ".txt"
		if *update {
			if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(golden)
		if diff := cmp.Diff(string(want), got.String()); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", path, err, diff)
		}
	}
}
