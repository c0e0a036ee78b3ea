//go:build peer

package perfdata_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// This needs a perf with BPF support on PATH, which Debian's is not.
func TestPerfReadsBPFFeatures(t *testing.T) {
	source := filepath.Join(testenv.Corpus(t), "linux-perf-data/sleep.compressed.data")
	h := open(t, source).Header()
	w, path := create(t, perfdata.Header{BPFPrograms: h.BPFPrograms, BTF: h.BTF}, perfdata.Options{})
	check(t, w.AddBPFProgram(testProgram(1000, 100000)), w.AddBTF(record.BTF{ID: 1001, Data: []byte{1}}), w.Close())
	bpfLines := func(path string) (lines []string) {
		for line := range strings.Lines(runPerf(t, nil, "report", "--header-only", "-i", path).Stdout) {
			if strings.Contains(line, "bpf_prog") {
				lines = append(lines, line)
			}
		}
		return lines
	}
	same(t, append(bpfLines(source),
		"# bpf_prog_info 1000:\n",
		"# \tsub_prog 0: bpf_prog_0100000000000000_F addr 0xffffffffc0001000 size 100000\n",
		"# \tsub_prog 1: bpf_prog_0200000000000000_F addr 0xffffffffc0100000 size 3\n",
	), bpfLines(path))
}
