//go:build linux

package bpf_test

import (
	"fmt"
	"log"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/record"
)

// Keep the code of a program that is closed as soon as it is loaded.
func ExampleWatch() {
	watcher, err := bpf.Watch(bpf.WatchOptions{
		Program: func(p record.BPFProgram) {
			for _, f := range p.Functions {
				fmt.Printf("%s: %d bytes at %#x\n", p.Name, len(f.Code), f.Addr)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name:         "brief",
		Type:         ebpf.SocketFilter,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		log.Fatal(err)
	}
	program.Close()

	if err := watcher.Close(); err != nil {
		log.Fatal(err)
	}
	account := watcher.Account()
	fmt.Printf("captured %d of %d by %v\n", account.Captured, account.Loaded, watcher.Method())
}
