package elffile

import (
	"bytes"
	"io/fs"
	"os"
	"runtime"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// A memorySource is a Source without a descriptor.
type memorySource struct {
	*bytes.Reader
	closes int
}

func (s *memorySource) Close() error {
	s.closes++
	return nil
}

func readProgram(t *testing.T) ([]byte, fs.FileInfo) {
	path := testenv.Program(t, "internal/test/prog/chain")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return data, info
}

func TestImageReadsThroughItsSource(t *testing.T) {
	data, info := readProgram(t)
	source := &memorySource{Reader: bytes.NewReader(data)}
	m, err := FromSource("/no/such/file", source, info)
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := ReadSymbols(m, func() *Image { return m })
	if err != nil {
		t.Fatal(err)
	}
	if name, _ := symbols.Table.StartingAt(m.Entry); name != "_rt0_"+runtime.GOARCH+"_linux" {
		t.Errorf("the entry point is named %q", name)
	}
	if err := m.Close(); err != nil || source.closes != 1 {
		t.Errorf("Close gave %v, and closed the source %d times", err, source.closes)
	}
}

func TestSourceOfDamagedFileIsClosed(t *testing.T) {
	data, info := readProgram(t)
	source := &memorySource{Reader: bytes.NewReader(data[:20])}
	if _, err := FromSource("cut", source, info); err == nil || source.closes != 1 {
		t.Errorf("got error %v, and the source was closed %d times", err, source.closes)
	}
}
