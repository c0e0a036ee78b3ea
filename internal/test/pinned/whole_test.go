package pinned

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// storedSamples is out of reach of -update, which must not be able to excuse a recording that no longer opens.
var storedSamples = map[string]int{
	"release1/bare-jitdump.data": 20,
	"release1/bare-jitmap.data":  10,
	"release1/bare.data":         24,
	"release1/bpf.data":          15,
	"release1/compressed.data":   24,
	"release1/dwarf.data":        26,
	"release1/family.data":       58,
	"release1/flat.data":         25,
	"release1/group.data":        27,
	"release1/jitdump.data":      21,
	"release1/jitmap.data":       16,
	"release1/killed.data":       22,
	"release1/pipe.data":         23,
	"release1/tracepoint.data":   7,
	"release1/unwind.data":       22,
}

func TestRecordingsOpenWhole(t *testing.T) {
	paths := glob(t, "testdata/*/*.data")
	if len(paths) != len(storedSamples) {
		t.Errorf("testdata has %d recordings, and storedSamples %d", len(paths), len(storedSamples))
	}
	for _, path := range paths {
		name := strings.TrimPrefix(path, "testdata/")
		t.Run(name, func(t *testing.T) {
			reader, err := perfdata.Open(path)
			check(t, err)
			defer reader.Close()

			if got := countSamples(t, reader); got != storedSamples[name] {
				t.Errorf("read %d samples, want %d", got, storedSamples[name])
			}
			// The reader warns of all that it skips, such as a note that it does not know.
			for _, warning := range reader.Warnings() {
				if !strings.Contains(name, "killed") || !strings.Contains(warning, "not finished") {
					t.Errorf("the reader warns: %s", warning)
				}
			}
			if carries := !strings.Contains(name, "bare"); carries && len(reader.Header().Symbols) == 0 {
				t.Error("the carried symbols are missing")
			}
		})
	}
}

// countSamples decodes every record.
func countSamples(t *testing.T, reader *perfdata.Reader) int {
	samples := 0
	for raw, err := range reader.Records() {
		check(t, err)
		_, err = reader.Layout().Decode(raw)
		check(t, err)
		if raw.Type == record.TypeSample {
			samples++
		}
	}
	return samples
}
