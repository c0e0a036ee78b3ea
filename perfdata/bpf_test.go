package perfdata

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideband-perf/sideband/record"
)

// A program that decodes is no larger than its bytes allow, and survives being written again.
func FuzzBPFProgram(f *testing.F) {
	for _, big := range []bool{false, true} {
		c := encoder(big)
		encodeProgram(c, record.BPFProgram{
			ID: 1, Name: "outer", BTFID: 2, Lines: []record.BPFLine{{Addr: 0x1001, File: 2, Source: 3, Line: 40, Column: 5}},
			Functions: []record.BPFFunction{{Addr: 0x1000, Code: []byte{1, 2, 3}, TypeID: 3}, {Addr: 0x2000, Code: []byte{4}, Instruction: 9, TypeID: 4}},
		})
		f.Add(c.Out, big)
	}
	f.Fuzz(func(t *testing.T, data []byte, big bool) {
		in := decoder(data, big)
		want := decodeProgram(in)
		if len(want.Functions)+len(want.Lines) > len(data) {
			t.Fatalf("%d functions and %d lines from %d bytes", len(want.Functions), len(want.Lines), len(data))
		}
		if in.Err() != nil {
			return
		}
		out := encoder(big)
		encodeProgram(out, want)
		want.Name = want.Name[:min(len(want.Name), 15)]
		in = decoder(out.Out, big)
		if diff := cmp.Diff(want, decodeProgram(in), cmpopts.EquateEmpty()); diff != "" || in.Err() != nil {
			t.Fatalf("%v (-want +got):\n%s", in.Err(), diff)
		}
	})
}
