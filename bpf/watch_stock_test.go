//go:build linux

package bpf

import (
	"fmt"
	"strings"
	"testing"
)

const kallsymsWithStubs = `ffffffff81000000 T _text
ffffffffc0000000 t bpf_helper_of_a_module	[nf_tables]
ffffffffc0200000 t bpf_dispatcher_xdp	[bpf]
ffffffffc0100140 t bpf_prog_a04f5eef06a7f555_probe	[bpf]
ffffffffc0100040 t bpf_trampoline_6442	[bpf]
`

func TestReadStubs(t *testing.T) {
	stubs, err := readStubs(strings.NewReader(kallsymsWithStubs), 4096)
	var got string
	for _, s := range stubs {
		got += fmt.Sprintf("%x %d %s\n", s.Addr, s.Len, s.Name)
	}
	if want := "ffffffffc0100040 256 bpf_trampoline_6442\nffffffffc0200000 4096 bpf_dispatcher_xdp\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func FuzzReadStubs(f *testing.F) {
	f.Add(kallsymsWithStubs)
	f.Add("\t[bpf]")
	f.Fuzz(func(t *testing.T, kallsyms string) {
		stubs, _ := readStubs(strings.NewReader(kallsyms), 4096)
		for i := 1; i < len(stubs); i++ {
			if stubs[i].Addr-stubs[i-1].Addr < uint64(stubs[i-1].Len) {
				t.Errorf("%+v overlaps %+v", stubs[i-1], stubs[i])
			}
		}
	})
}
