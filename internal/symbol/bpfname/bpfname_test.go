package bpfname

import "testing"

func TestParseUndoesString(t *testing.T) {
	for symbol, want := range map[string]Symbol{
		"bpf_prog_0100000000000000_on_switch": New([8]byte{1}, "on_switch"),
		"bpf_prog_0100000000000000":           New([8]byte{1}, ""),
		"bpf_prog_test_run":                   {},
		"bpf_trampoline_6442":                 {},
	} {
		got, ok := Parse(symbol)
		if got != want || ok != (want != Symbol{}) || ok && got.String() != symbol {
			t.Errorf("%s: %+v, %v", symbol, got, ok)
		}
	}
}
