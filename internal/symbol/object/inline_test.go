package object

import (
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestInlinedRustAgreesWithLLVM(t *testing.T) {
	testenv.NeedHost(t)
	program := filepath.Join(t.TempDir(), "chain")
	testenv.Run(t, testenv.Tool(t, "rustc"), "-O", "-g", "-o", program, "../../replay/session/testdata/chain.rs")
	compareLines(t, program, 37)
}

// llvm-symbolizer reads the program's DWARF, and we read Go's own table.
func TestInlinedGoAgreesWithLLVM(t *testing.T) {
	testenv.NeedHost(t)
	compareLines(t, testenv.Program(t, "internal/test/prog/chain"), 61)
}
