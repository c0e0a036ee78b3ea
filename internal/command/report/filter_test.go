package report

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestBinaryByNameOrPath(t *testing.T) {
	var records []record.Record
	for i, path := range []string{"/old/app", "/new/app"} {
		addr := uint64(i+1) << 32
		sample := &record.Sample{Stamp: record.Stamp{PID: 1, TID: 1, Time: 1}, Mode: record.ModeUser, IP: addr}
		records = append(records, &record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: addr, Len: 4096, Path: path}, sample)
	}
	path := recording(t, 1, []hit{{1, "main", 2}}, records...)
	for dso, want := range map[string]string{"app": "50.00%  app", "/new/app": "25.00%  app", "/other/app": ""} {
		got := report("-i", path, "-q", "-s", "dso", "--no-children", "-g", "none", "-d", dso)
		if strings.TrimSpace(got.Stdout) != want {
			t.Errorf("-d %s: got %+v, want %q", dso, got, want)
		}
	}
}
