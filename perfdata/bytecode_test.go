package perfdata

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/record"
)

func TestBytecodeIsKept(t *testing.T) {
	want := record.BPFProgram{
		ID:         7,
		Functions:  []record.BPFFunction{{Addr: 0x1000, Code: []byte{0xc3}}},
		Bytecode:   []byte{0x95, 0, 0, 0, 0, 0, 0, 0},
		References: []record.BPFReference{{Instruction: 3, Name: "map counts"}},
	}
	for _, big := range []bool{false, true} {
		out := encoder(big)
		encodeProgram(out, want)
		in := decoder(out.Out, big)
		if diff := cmp.Diff(want, decodeProgram(in)); diff != "" || in.Err() != nil {
			t.Errorf("big-endian %v: %v\n%s", big, in.Err(), diff)
		}
	}
}
