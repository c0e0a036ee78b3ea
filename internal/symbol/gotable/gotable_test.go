package gotable_test

import (
	"debug/elf"
	"debug/gosym"
	"os"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/gotable"
)

// ownTable returns the test's own table, and where its code starts.
func ownTable(t *testing.T) ([]byte, uint64) {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data, err := file.Section(".gopclntab").Data()
	if err != nil {
		t.Fatal(err)
	}
	return data, file.Section(".text").Addr
}

func TestNamesAndLinesEqualTheStandardLibrarys(t *testing.T) {
	data, text := ownTable(t)
	oracle, err := gosym.NewTable(nil, gosym.NewLineTable(data, text))
	if err != nil || len(oracle.Funcs) < 1000 {
		t.Fatalf("debug/gosym cannot read the table: %v", err)
	}
	table := gotable.New(data, text)
	for _, want := range oracle.Funcs {
		addr := (want.Entry + want.End) / 2
		f, found := table.Find(addr)
		if !found || f.Name() != want.Name {
			t.Fatalf("%#x is not found in %s", addr, want.Name)
		}
		wantFile, wantLine, _ := oracle.PCToLine(addr)
		if file, line, _ := f.Line(addr); wantLine > 0 && (file != wantFile || line != wantLine) {
			t.Fatalf("%#x is at %s:%d, want %s:%d", addr, file, line, wantFile, wantLine)
		}
	}
}

func TestACutTableGivesNoWrongName(t *testing.T) {
	data, text := ownTable(t)
	whole := gotable.New(data, text)
	for size := 0; size < len(data); size += len(data) / 97 {
		cut := gotable.New(data[:size], text)
		for addr := text; addr < text+1<<19; addr += 4099 {
			want, _ := whole.Find(addr)
			if f, found := cut.Find(addr); found && f.Name() != "" && f.Name() != want.Name() {
				t.Fatalf("cut to %d bytes, it names %#x %s, want %s", size, addr, f.Name(), want.Name())
			}
		}
	}
}
