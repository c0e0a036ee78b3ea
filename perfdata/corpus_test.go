package perfdata_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func open(t testing.TB, path string) *perfdata.Reader {
	t.Helper()
	r, err := perfdata.Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	return r
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// samples decodes every record, and returns the samples in time order.
func samples(t testing.TB, r *perfdata.Reader) (all []*record.Sample) {
	t.Helper()
	for raw, err := range record.Order(r.Records(), r.Layout()) {
		check(t, err)
		decoded, err := r.Layout().Decode(raw)
		check(t, err)
		if s, ok := decoded.(*record.Sample); ok {
			all = append(all, s)
		}
	}
	return all
}

func TestCorpus(t *testing.T) {
	dir := testenv.Corpus(t)
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		t.Run(fields[0], func(t *testing.T) {
			r := open(t, filepath.Join(dir, fields[0]))
			if got := strconv.Itoa(len(samples(t, r))); got != fields[1] {
				t.Errorf("%s samples, want %s", got, fields[1])
			}
			wantWarnings := 0
			if strings.HasSuffix(fields[0], "sleep.compressed2.pipe.data") {
				wantWarnings = 1
			}
			if len(r.Warnings()) != wantWarnings {
				t.Errorf("warnings %q, want %d", r.Warnings(), wantWarnings)
			}
			if done, total := r.Progress(); done != total || total == 0 {
				t.Errorf("progress ends at %d of %d", done, total)
			}
			for _, e := range r.Events() {
				if e.Name == "" || strings.HasPrefix(e.Name, "unknown") {
					t.Errorf("an event is named %q", e.Name)
				}
			}
		})
	}
}

// The kernel's own records say where each of perf's saved programs was.
func TestCorpusBPFPrograms(t *testing.T) {
	r := open(t, filepath.Join(testenv.Corpus(t), "linux-perf-data/sleep.compressed.data"))
	sizes := make(map[uint64]int)
	for raw, err := range r.Records() {
		decoded, decodeErr := r.Layout().Decode(raw)
		check(t, err, decodeErr)
		if k, ok := decoded.(*record.Ksymbol); ok {
			sizes[k.Addr] = int(k.Len)
		}
	}
	h := r.Header()
	same(t, 14, len(h.BPFPrograms))
	for _, p := range h.BPFPrograms {
		same(t, sizes[p.Functions[0].Addr], len(p.Functions[0].Code))
	}
	p := h.BPFPrograms[0]
	same(t, "hid_tail_call", p.Name)
	same(t, h.BTF[0].ID, p.BTFID)
	same(t, p.Functions[0].Addr, p.Lines[0].Addr)
}
